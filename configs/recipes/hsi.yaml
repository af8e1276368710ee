# The cube alone: `fused` without the photo.
base: fused
model:
  encoders: {rgb: null}
