task: segment
task_options: {}
classes: []
seed: 0
fit:
  rules: []
  settings: []
data:
  grid: null
  labels: default
  split: default
  folds: null
  per_class: null
  label_share: 1.0
  unlabelled: false
  with_test: false
  draw: 0
  validation: 0.1
  margin: 4
  paired: true
  bands: {}
  scales:
    rgb: 2
    hsi: 1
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
    hsi:
    - name: pca
      components: 2
    - name: spectral_1x1
      width: 2
  fusion:
    name: concat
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
  steps: 40
  effort: 1.0
  batch: 4
  samples: 20000
  crop: 64
  focus: 0.7
  loss:
  - name: cross_entropy
  - name: dice
  loss_weights: {}
  modality_heads: 0.0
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
  clip: null
  accumulate: 1
  ema: null
  keep: best
  validate_every: 20
  metrics: []
  monitor: null
  patience: null
  callbacks: []
  loggers: []
  freeze: []
  warm_start: []
  fine_tune: null
  teacher: null
  temperature: 2.0
  pseudo_labels: null
  pseudo_confidence: 0.8
  precision: 32
  compile: false
  accelerator: auto
  devices: 1
  nodes: 1
predict:
  tile: null
  overlap: null
  turns: 1
