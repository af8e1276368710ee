# The photo alone: `fused` without the cube.
base: fused
fit: [encoders, sizes, augment, budget]
model:
  encoders: {hsi: null}
