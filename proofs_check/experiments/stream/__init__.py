"""How cost grows over a stream of requests. The entry point is `proofs_check.run_stream`."""
