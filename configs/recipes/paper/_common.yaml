# What all of PCB-Vision's experiments share. docs/pcb-vision.md lists where we differ.
model: {widths: null}
train:
  batch: 8
  crop: null
  focus: 0
  optimiser: adam
  schedule: constant
  weight_decay: 0
  pretrained_rate: 1
  patience: 20
  augment:
    - {name: flip, transpose: false}
    - {name: affine, degrees: 15, zoom: 1, stretch: 1, shift: 0.1}
