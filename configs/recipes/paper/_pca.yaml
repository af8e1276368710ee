# PCB-Vision's settings for three principal components of each cube (table VI).
base: _common.yaml
data: {resize: [640, 640]}
train:
  rate: 1e-4
  loss: {name: cross_entropy, weights: [0.1, 0.7, 0.95, 0.8]}
  validate_every: 16  # An epoch of the paper's 126 augmented cubes.
  steps: 1600
