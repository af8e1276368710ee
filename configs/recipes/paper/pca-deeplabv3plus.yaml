# PCB-Vision's DeepLabv3+ on three principal components.
base: _pca.yaml
model:
  encoders:
    hsi:
      - {name: pca, components: 3, fit_on: cube, whiten: false}
      - {name: timm, backbone: resnet101, pretrained: false, arguments: {output_stride: 16, zero_init_last: false}}
  decoder: {name: deeplabv3plus, width: 256}
