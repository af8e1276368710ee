# PCB-Vision's LinkNet on three principal components.
base: _pca.yaml
model:
  encoders:
    hsi:
      - {name: pca, components: 3, fit_on: cube, whiten: false}
      - {name: timm, backbone: resnet34.tv_in1k, pretrained: true}
  decoder: linknet
