# Segment a cube by each pixel's spectrum alone, with a random forest.
base: classical/pixel-logistic
model:
  encoders: {hsi: [spectrum, spectral_shape]}
  classical: {name: forest, min_samples_leaf: 2}
