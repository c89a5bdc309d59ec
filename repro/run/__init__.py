"""From a study to finished jobs: preparation, the workers, the workload, and the checks before a run."""
