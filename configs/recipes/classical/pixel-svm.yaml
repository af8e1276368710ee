# Segment a cube by each pixel's spectrum alone, with an approximate Gaussian SVM.
base: classical/pixel-logistic
model:
  classical: nystroem_svm
