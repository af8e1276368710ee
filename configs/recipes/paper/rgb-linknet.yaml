# PCB-Vision's LinkNet on the photo.
base: _rgb.yaml
model:
  encoders:
    rgb: {name: timm, backbone: resnet34.tv_in1k, pretrained: true}
  decoder: linknet
