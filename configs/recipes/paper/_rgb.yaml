# PCB-Vision's settings for photos (Arbash et al., 2024, table III).
base: _common.yaml
data: {grid: rgb, split: rgb, resize: [640, 640]}
train:
  rate: 1e-4
  loss: {name: cross_entropy, weights: [0.1, 0.8, 0.85, 0.9]}
  augment:
    - flip
    - {name: affine, degrees: 40, zoom: 1.5, stretch: 1, shift: 0.0625}
    - {name: photo_effects, probability: 0.4, jitter: 0.45}
  validate_every: 58  # The batches in an epoch of the authors' code.
  steps: 5800
  patience: 10
