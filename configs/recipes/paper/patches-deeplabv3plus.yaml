# PCB-Vision's DeepLabv3+ on patches of the cube.
base: _patches.yaml
model:
  encoders:
    hsi: {name: timm, backbone: resnet101, pretrained: false, arguments: {output_stride: 16, zero_init_last: false}}
  decoder: {name: deeplabv3plus, width: 256}
