# The photo alone, wider and with the backbone at twice the frame's resolution, for small parts.
base: fused
model:
  encoders:
    rgb: {scale: null, frozen_stride: 2}
    hsi: null
  widths: [16, 32, 64, 96]
train: {batch: 8}
