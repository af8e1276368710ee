# PCB-Vision's ResUNet on patches of the cube.
base: _patches.yaml
model:
  encoders:
    hsi: {name: residual_cnn, widths: [64, 128, 256, 512]}
  decoder: resunet
