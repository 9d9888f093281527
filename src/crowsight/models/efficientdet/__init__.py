"""EfficientDet: anchors on a weighted feature pyramid."""
