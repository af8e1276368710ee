# The colour histogram of each box, and its nearest neighbour.
base: classical/svm
model:
  classical: {name: knn, n_neighbors: 1}
