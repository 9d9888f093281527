"""Statistics, checks, subsets and splits of a dataset."""
