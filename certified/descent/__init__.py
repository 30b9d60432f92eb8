"""The algorithms of Descent-to-Delete."""
