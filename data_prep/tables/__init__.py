"""Users' own files: labelled tables for a study, and the sheets of a labelling round."""
