# Every fusion head, your own included, against the base recipe's.
base: fused
grid:
  model.fusion: [base, all]
