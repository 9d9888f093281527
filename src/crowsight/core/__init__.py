"""Boxes, frames, datasets and errors."""
