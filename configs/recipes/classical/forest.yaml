# Colour, texture and shape features of each box, and a random forest.
base: classical/svm
model:
  encoders:
    rgb: [histogram, hsv, lab, gabor, glcm, lbp, laws, hog, fourier]
  classical: {name: forest, class_weight: balanced, min_samples_leaf: 2}
