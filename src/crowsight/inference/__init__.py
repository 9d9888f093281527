"""Running a model: runtimes, background skipping, windows and export."""
