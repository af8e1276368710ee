# PCB-Vision's Attention U-Net on the photo.
base: _rgb.yaml
model:
  encoders:
    rgb: {name: plain_cnn, widths: [64, 128, 256, 512, 1024]}
  decoder: attention_unet
