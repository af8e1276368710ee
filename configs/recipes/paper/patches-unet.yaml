# PCB-Vision's U-Net on patches of the cube.
base: _patches.yaml
model:
  encoders:
    hsi: {name: plain_cnn, widths: [64, 128, 256, 512, 1024]}
  decoder: {name: unet, convolutions: 2, upsample: transposed}
