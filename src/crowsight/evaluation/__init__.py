"""Scores and error analysis. Sees boxes, never a model."""
