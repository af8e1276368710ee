# `fused` with a head after CMX's gates and exchange of context. All else is the same.
base: fused
model: {fusion: cmx}
