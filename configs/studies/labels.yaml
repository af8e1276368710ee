# The score against the share of the training labels. grid.inputs=[each,fused] adds each modality.
base: fused
grid:
  data.label_share: [1, 0.5, 0.25, 0.1]
probes: false
