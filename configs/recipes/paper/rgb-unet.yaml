# PCB-Vision's U-Net on the photo.
base: _rgb.yaml
model:
  encoders:
    rgb: {name: plain_cnn, widths: [64, 128, 256, 512, 1024]}
  decoder: {name: unet, convolutions: 2, upsample: transposed}
