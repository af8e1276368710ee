# Components in the photo and the cube together: the network of `fused` with the head of `detect`.
base: _two_streams.yaml
fit: [inputs]
task: detect
data:
  reductions: [1, 2, 4]
train:
  loss: {name: cross_entropy, smoothing: 0.05}
  augment:
    - flip
    - {name: affine, degrees: 0, zoom: 1.45, stretch: 1.12, probability: 0.9}
    - colour
    - illumination
