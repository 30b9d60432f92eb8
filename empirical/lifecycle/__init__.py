"""What every empirical unlearner shares: inputs, records, requests and checkpoints."""
