"""Running many jobs: in this process or on Ray, with their costs, progress and state."""
