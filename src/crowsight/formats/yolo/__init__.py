"""YOLO text: a row a box, in fractions of the image."""
