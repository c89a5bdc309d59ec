"""The experiment: from examples to round records and tidy tables."""
