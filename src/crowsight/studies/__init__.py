"""Experiment grids: arms and seeds, to one table."""
