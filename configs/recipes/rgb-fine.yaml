# The most accurate model of the photo alone: a ConvNeXt at twice the frame's resolution.
base: _two_streams.yaml
model:
  encoders:
    hsi: null
    rgb: {backbone: convnext_atto, scale: 2, frozen_stride: 0, frozen_depthwise: true}
  widths: [16, 32, 48, 64]
train: {batch: 10, crop: 80, pretrained_rate: 0.15}
