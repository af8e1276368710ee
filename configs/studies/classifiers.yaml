# The component paper's classifiers and a pretrained backbone, in five folds of whole boards.
base: classify
variants:
  tree: {base: classical/tree}
  knn: {base: classical/knn}
  svm: {base: classical/svm}
  forest: {base: classical/forest}
  cnn: {base: paper/components-cnn}
  pretrained: {base: classify}
baseline: svm
folds: 5
probes: false
