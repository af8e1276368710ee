# The defect paper's verdicts from good windows alone: frozen VGG16 learns how they were turned.
base: paper/defects-inception
task: one_class
data:
  scales: {tested: 1}
  parts: {size: 32}
model:
  encoders:
    tested: {name: timm, backbone: vgg16.tv_in1k, pretrained: true}
  decoder: {name: dense, cells: 1, width: 1000}
train:
  steps: 400
  augment: null
  rate: 1e-3
