"""The benchmark: the fast engine against tuned plain Transformers, as ratios within one run."""
