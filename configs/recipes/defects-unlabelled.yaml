# A heat map of where a tested picture differs from its template, in frozen pretrained features.
# Training reads no label and only measures the usual distances.
task: anomaly
model:
  encoders: {tested: identity, template: identity}
  network: {name: feature_distance, backbone: resnet18.tv_in1k, shift: 8, slack: 2}
train:
  steps: 20
  batch: 8
  crop: 160
  augment: null
  rate: 1e-4
predict: {tile: 1024, overlap: 192}
