# Segment a cube by each pixel's spectrum alone, with logistic regression.
task: segment
model:
  encoders: {hsi: spectrum}
  classical: logistic
train: {focus: 0.7}
