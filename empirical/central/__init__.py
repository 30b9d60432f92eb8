"""Methods that add and delete records."""
