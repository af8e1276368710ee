# wandb sweep --project my-project scripts/wandb_sweep.yaml, then start the agent that it prints.
program: scripts/wandb_sweep.py
command: ["${env}", "${interpreter}", "${program}", fused, boards.h5, "${args_no_hyphens}"]
method: bayes
run_cap: 30
metric: {name: val/miou, goal: maximize}  # Never tune on test.
parameters:
  train.rate: {distribution: log_uniform_values, min: 0.0003, max: 0.01}
  train.weight_decay: {values: [0.0, 0.05, 0.2]}
  model.fusion: {values: [sum, concat, gated, cross_attention]}
