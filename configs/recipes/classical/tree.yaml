# The colour histogram of each box, and a decision tree.
base: classical/svm
model:
  classical: {name: tree, max_leaf_nodes: 100}
