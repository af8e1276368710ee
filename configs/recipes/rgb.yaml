# The photo alone. With no speed to keep, its backbone sees twice the frame's resolution.
base: fused
model:
  encoders:
    rgb: {scale: null, frozen_stride: 2}
    hsi: null
  widths: [16, 32, 64, 96]
train: {batch: 8}
