# PCB-Vision's ResUNet on three principal components.
base: _pca.yaml
model:
  encoders:
    hsi:
      - {name: pca, components: 3, fit_on: cube, whiten: false}
      - {name: residual_cnn, widths: [64, 128, 256, 512]}
  decoder: resunet
