# Defects in a tested picture, by comparison with its template. Both pass through one stem.
task: detect
model:
  encoders:
    tested:
      - {name: compact_cnn, widths: [32], stride: 4, depth: 1}
      - {name: compact_cnn, widths: [64, 96], stride: 2, depth: 2}
    template: {name: same_as, modality: tested}
  fusion: early_difference
  decoder: unet
  widths: null
train:
  effort: 6
  batch: 28
  crop: 96
  focus: 0.7
  loss: cross_entropy
  augment:
    - flip
    - {name: affine, degrees: 0, zoom: 1.15, stretch: 1.05, probability: 0.3}
    - misregister
    - rough_edges
  # Boxes are often drawn a little to one side of their defects, which flips would average away.
  plain_ending: 0.3
  optimiser: adamw
  rate: 4e-3
  weight_decay: 0.05
predict: {tile: 1024, overlap: 128}
