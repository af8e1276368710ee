# PCB-Vision's DeepLabv3+ on the photo.
base: _rgb.yaml
model:
  encoders:
    rgb: {name: timm, backbone: resnet101, pretrained: false, arguments: {output_stride: 16, zero_init_last: false}}
  decoder: {name: deeplabv3plus, width: 256}
