# PCB-Vision's LinkNet on the photo.
base: _rgb.yaml
model:
  encoders:
    rgb: {name: timm, backbone: resnet34, pretrained: true}
  decoder: linknet
