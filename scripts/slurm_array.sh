#!/bin/bash
# Usage: sbatch [SLURM OPTIONS] scripts/slurm_array.sh [COMMAND...]
# Task K runs `COMMAND --job K`, by default `.venv/bin/al4nlg run paper --job K`. Run `make data` first.
# Options given to sbatch replace those below. `al4nlg plan` lists the jobs that --array must cover.
#SBATCH --job-name=al4nlg
#SBATCH --array=0-269
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=4:00:00
#SBATCH --open-mode=append
# Slurm itself requeues a task that is preempted or loses its node. Before the time limit it sends USR1.
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
set -eu

[ $# -gt 0 ] || set -- .venv/bin/al4nlg run paper
task=${SLURM_ARRAY_JOB_ID:?submit this script with sbatch}_$SLURM_ARRAY_TASK_ID
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1} OMP_NUM_THREADS=${OMP_NUM_THREADS:-$SLURM_CPUS_PER_TASK}

requeue() {
    # Not every Slurm set-up finds a child that outlives this script, and it would keep the job's lock.
    kill $! || true
    wait
    restarts=${SLURM_RESTART_COUNT:-0}
    # A round that outlasts the time limit would otherwise start again for ever.
    if [ "$restarts" -ge "${MAX_RESTARTS:-20}" ]; then
        echo "Task $task is unfinished after $restarts restarts. Submit it again with a longer --time." >&2
        exit 1
    fi
    echo "Time is nearly up. Task $task returns to the queue, and will go on from its last round." >&2
    scontrol requeue "$task"
}
trap requeue USR1

# Bash runs a trap during `wait`, but not during a foreground command. A failure ends the task for good.
"$@" --job "$SLURM_ARRAY_TASK_ID" &
wait $!
