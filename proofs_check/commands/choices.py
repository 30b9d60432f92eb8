"""The named choices of `unlearn verify` and `unlearn contrast`. Imports nothing, so that `--help` is quick."""

EFFORTS = {"quick": 0.25, "default": 1.0, "thorough": 4.0}  # times the usual number of cases
CATALOGUE = "proofs_check.claims:CATALOGUE"

EXPERIMENTS = (
    "stream",
    "backdoor",
    "forgetting",
    "unrolling",
    "private",
)  # modules of `proofs_check.experiments.contrast`
NETWORKS = "mlp", "cnn", "resnet"
