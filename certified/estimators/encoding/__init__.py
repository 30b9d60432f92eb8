"""From a caller's table to rows and targets, as a function of the current records."""
