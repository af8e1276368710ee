# The SMD detection paper's YOLOv4: YOLOv3 with CSPDarknet-53 and a path aggregation network.
base: paper/yolov3
model:
  encoders:
    rgb: {name: timm, backbone: cspdarknet53}
  decoder: {name: pan, width: 128, depth: 2}
