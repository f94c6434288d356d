#!/usr/bin/env bash
# Runs any iobench command with one task on each node. It also serves Slurm on Kubernetes.
#
#   sbatch --nodes 4 deploy/iobench.sbatch run resnet50-h100 --gpus 32 --target /lustre/trial
#
#SBATCH --job-name=iobench
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=02:00:00
# Two minutes before the time limit, iobench is asked to save what it has and clean up.
#SBATCH --signal=TERM@120
set -euo pipefail

# pmi2 suits MPICH and Intel MPI. For Open MPI, export SLURM_MPI_TYPE=pmix.
# If one task dies, the others stay, to name its host and save the partial result.
exec srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpu-bind=none --kill-on-bad-exit=0 --wait=0 iobench "$@"
