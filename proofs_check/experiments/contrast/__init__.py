"""`unlearn contrast`. An experiment is a module with `tasks(setup)` and `section(setup, results)`, named in `options`."""
