# The component paper's 30-bin colour histogram of each box, and a Gaussian SVM.
task: classify
data:
  scales: {rgb: 1}
  parts: {size: 32, margin: 0, square: false}
model:
  encoders: {rgb: histogram}
  classical: svm
