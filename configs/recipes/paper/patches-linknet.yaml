# PCB-Vision's LinkNet on patches of the cube.
base: _patches.yaml
model:
  encoders:
    hsi: {name: timm, backbone: resnet34.tv_in1k, pretrained: true}
  decoder: linknet
