# `detect` with the anchor head of paper/yolov3, on a backbone that a CPU can train.
base: detect
model:
  decoder: {name: fpn, width: 24, depth: 0}
  anchors: 9
