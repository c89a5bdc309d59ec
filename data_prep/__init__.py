"""From upstream releases and users' tables to examples. Imports neither torch nor a sibling package."""
