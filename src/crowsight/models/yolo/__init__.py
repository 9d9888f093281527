"""YOLOv3 and YOLOv4, and any network of their layers."""
