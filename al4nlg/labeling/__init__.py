"""Real labeling, from the first batch to a model in use. `session.Session` is the place to start."""
