"""Finding a dataset's files, and downloading those that are missing into the cache."""
