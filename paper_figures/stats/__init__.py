"""The numbers behind each figure, as tidy frames. Nothing here draws."""
