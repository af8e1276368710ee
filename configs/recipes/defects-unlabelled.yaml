# A heat map of where a tested picture differs from its template, in frozen pretrained features.
# Training reads no label and only measures the usual distances.
task: anomaly
model:
  encoders:
    tested:
      name: timm
      backbone: resnet18.tv_in1k
      pretrained: true
      max_stride: 8
      arguments: {out_indices: [1, 2]}
    template: {name: same_as, modality: tested}
  fusion: distance
  decoder: stack
  widths: null
train:
  steps: 20
  batch: 8
  crop: 128
  augment: null
  freeze: tested
  rate: 1e-4
predict: {tile: 1024, overlap: 128}
