# The cube alone: `fused` without the photo.
base: fused
fit: [encoders, sizes, augment, budget]
model:
  encoders: {rgb: null}
