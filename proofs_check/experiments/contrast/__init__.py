"""`unlearn contrast`. An experiment is a module with `tasks(setup)` and `section(setup, results)`, named in `options`."""

EXPERIMENTS = ("stream", "backdoor", "forgetting", "unrolling", "private")  # modules with `tasks` and `section`
NETWORKS = ("mlp", "cnn", "resnet")  # functions of `empirical.networks`
