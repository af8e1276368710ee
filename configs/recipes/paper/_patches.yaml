# PCB-Vision's settings for patches of the whole spectrum (table IX).
base: _common.yaml
train:
  crop: 128
  rate: 1e-5
  loss: {name: cross_entropy, weights: [0.1, 0.7, 0.95, 0.95]}
  validate_every: 250  # An epoch of the paper's 2,000 or so augmented patches.
  steps: 25000
predict: {tile: 128, overlap: 0}
