"""From the tidy tables under `results/` to the statistics, figures and tables of the paper."""
