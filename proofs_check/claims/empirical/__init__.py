"""The claims about the deep and federated methods."""
