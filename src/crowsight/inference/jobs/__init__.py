"""Prediction over many files: what to read, what came of it, and how far a job got."""
