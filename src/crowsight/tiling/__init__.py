"""The tile grid, the CroW plan, tile export and merging."""
