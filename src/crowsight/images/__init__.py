"""Pixels in: photos, rasters and video."""
