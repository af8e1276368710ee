# Does fusion beat each modality alone? Add controls=true to rule out size and a second view.
base: fused
grid:
  inputs: [each, fused]
baseline: each
references: true
