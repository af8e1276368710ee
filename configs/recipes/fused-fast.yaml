# A lighter `fused`, for belt speed on a CPU.
base: fused
model:
  encoders:
    hsi: {width: 16}
  fusion: sum
  widths: [16, 16, 32, 48]
