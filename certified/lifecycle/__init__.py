"""What every certified unlearner shares: inputs, records, all-or-nothing requests and files."""
