# PCB-Vision's Attention U-Net on three principal components.
base: _pca.yaml
model:
  encoders:
    hsi:
      - {name: pca, components: 3, fit_on: cube, whiten: false}
      - {name: plain_cnn, widths: [64, 128, 256, 512, 1024]}
  decoder: attention_unet
