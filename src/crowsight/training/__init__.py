"""Samples, augmentation, batching, the one loop and checkpoints."""
