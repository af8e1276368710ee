# A photo and a large cube, at ten times the paper U-Net's speed. The rules of `fused` start from it.
task: segment
data:
  scales: {rgb: 2}
model:
  encoders:
    # The backbone works at the frame's resolution, and one convolution adds the finer detail.
    rgb:
      name: timm
      backbone: resnet18.tv_in1k
      pretrained: true
      max_stride: 16
      frozen_stride: 4
      scale: 1
      logarithm: true
    hsi: [{name: pca, components: 64}, jitter, {name: spectral_1x1, width: 16}]
  fusion: concat
  decoder: unet
  widths: [16, 16, 32, 48]
train: {pretrained_rate: 0.1}
