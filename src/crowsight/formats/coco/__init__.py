"""COCO JSON and its dialects."""
