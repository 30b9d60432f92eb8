"""The claims of Descent-to-Delete."""
