# The photo and the cube together.
task: segment
data:
  scales: {rgb: 2}
model:
  encoders:
    rgb: {name: timm, backbone: mobilenetv4_conv_small, pretrained: true, max_stride: 16}
    hsi: spectral_1x1
  fusion: gated
  decoder: unet
