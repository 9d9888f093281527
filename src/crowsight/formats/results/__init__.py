"""A detector's results, in the files that each benchmark expects."""
