"""`unlearn contrast`. An experiment is a module with `tasks(setup)` and `section(setup, results)`, named below."""

EXPERIMENTS = ("stream", "backdoor", "forgetting", "unrolling", "private")
NETWORKS = ("mlp", "cnn", "resnet")  # functions of `empirical.networks`
