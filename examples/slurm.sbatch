#!/bin/bash
# sbatch --gpus-per-node=8 examples/slurm.sbatch train.py --epochs 3
#
# One gorun runs on each node and finds its place from Slurm. The secret is in ~/.config/gorun/token,
# so without a shared home directory, export GORUN_TOKEN.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

srun gorun --nproc auto --max-restarts 2 "$@"
