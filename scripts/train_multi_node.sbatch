#!/bin/bash
# One run across nodes, with a process for each GPU:
#   sbatch scripts/train_multi_node.sbatch fused --data boards.h5 --out runs/fused
#SBATCH --job-name=fusion-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit fusion train "$@" \
    train.nodes="$SLURM_JOB_NUM_NODES" train.devices="$SLURM_NTASKS_PER_NODE"
