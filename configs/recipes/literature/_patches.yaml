# What the networks for patches share. They work at full resolution throughout, so crops are small.
task: segment
train:
  batch: 8
  crop: 32
  augment: [flip]
