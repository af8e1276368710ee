# PCB-Vision's ResUNet on the photo.
base: _rgb.yaml
model:
  encoders:
    rgb: {name: residual_cnn, widths: [64, 128, 256, 512]}
  decoder: resunet
