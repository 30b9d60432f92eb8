"""Workers, resuming, memory and finding code by name."""
