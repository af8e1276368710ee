task: segment
classes: []
seed: 0
data:
  grid: null
  labels: default
  split: default
  folds: null
  paired: true
  bands: {}
  scales:
    rgb: 2
  resize: null
  reductions:
  - 1
  parts:
    size: 64
    margin: 0
    square: true
    window: null
    alone: false
  belt: keep
model:
  encoders:
    rgb:
      name: strided
      width: 2
  fusion:
    name: gated
  decoder:
    name: unet
  widths:
  - 2
  - 2
  anchors: null
  network: null
  classical: null
  pretrained: null
train:
  steps: 1
  effort: 1.0
  batch: 4
  samples: 20000
  crop: 64
  focus: 0.7
  loss:
  - name: cross_entropy
  - name: dice
  augment:
  - name: flip
  - name: affine
  - name: colour
  - name: illumination
  plain_ending: 0.0
  modality_dropout: 0.0
  optimiser: adamw
  rate: 0.05
  pretrained_rate: 0.1
  weight_decay: 0.05
  schedule: cosine
  validate_every: 25
  patience: null
  freeze: []
  warm_start: []
  fine_tune: null
  precision: 32
  compile: false
  accelerator: auto
  devices: 1
  nodes: 1
predict:
  tile: null
  overlap: null
  turns: 1
