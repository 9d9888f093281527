"""The Detector interface and its families."""
