# `fused` with a head after BCAF's bidirectional cross-attention. All else is the same.
base: fused
model: {fusion: bcaf}
