# PCB-Vision's settings for patches of the whole spectrum (table IX).
base: _common.yaml
train:
  crop: 128
  rate: 1e-5
  loss: {name: cross_entropy, weights: [0.1, 0.7, 0.95, 0.95]}
  validate_every: 279  # The batches in an epoch of the authors' code.
  steps: 27900
predict: {tile: 128, overlap: 0}
