"""From pixels to the bytes of a file."""

import cv2
import numpy as np
import simplejpeg

LONGEST_JPEG_SIDE = 65_500


def encode(rgb: np.ndarray, suffix: str, quality: int) -> bytes:
    """A PNG for the suffix `.png`, and else a JPEG of this quality."""
    if suffix.lower() == ".png":
        return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
    # Halving the colour's resolution blurs small objects; from quality 90 on, it would be the larger loss.
    return simplejpeg.encode_jpeg(rgb, quality, "RGB", "444" if quality >= 90 else "420", fastdct=False)
