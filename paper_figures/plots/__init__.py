"""Frames of numbers in, figures out. Nothing here reads or writes a file."""
