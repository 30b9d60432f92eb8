"""Running and training a network whose weights are one flat vector."""
