#!/bin/bash
# One run in as many jobs as it takes. From the checkout: ./install.sh, then sbatch examples/train.sbatch [FLAGS]
#SBATCH --job-name=a3c
#SBATCH --cpus-per-task=16
#SBATCH --hint=nomultithread
#SBATCH --mem=4G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60

# A requeued job keeps its id, and so its folder.
.venv/bin/python -m a3c.train --run-dir "runs/job-$SLURM_JOB_ID" --resume-if-exists "$@" &
trainer=$!

# A minute before the time limit: stop with a checkpoint, and go back in the queue.
trap 'kill -TERM $trainer; wait $trainer; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
# Pre-empted or cancelled: stop with a checkpoint, and leave the rest to SLURM.
trap 'kill -TERM $trainer; wait $trainer; exit' TERM
wait $trainer
