# PCB-Vision's settings for photos (Arbash et al., 2024, table III).
base: _common.yaml
data: {grid: rgb, split: rgb, resize: [640, 640]}
train:
  rate: 1e-4
  loss: {name: cross_entropy, weights: [0.1, 0.8, 0.85, 0.9]}
  augment: [flip, {name: affine, degrees: 40, zoom: 1.1, stretch: 1, shift: 0.0625}, photo_effects]
  validate_every: 50  # An epoch of the paper's 400 augmented photos.
  steps: 5000
  patience: 10
