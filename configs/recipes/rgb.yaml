# The photo alone: `fused` without the cube.
base: fused
model:
  encoders: {hsi: null}
