"""Darknet networks: their layers, and their .cfg, .weights and .names files."""
