"""One trial of wandb_sweep.yaml. A W&B agent calls it with RECIPE STORE KEY=VALUE ..."""

import os
import sys

import fusion

if __name__ == "__main__":
    recipe, store, *overrides = sys.argv[1:]
    folder = f"sweeps/{os.environ['WANDB_SWEEP_ID']}/{os.environ['WANDB_RUN_ID']}"
    fusion.train(recipe, store, folder, overrides, wandb=os.environ["WANDB_PROJECT"])
