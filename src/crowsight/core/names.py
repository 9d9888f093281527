"""When two class names mean the same."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

_COCO_SPELLING = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def join_names(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """For each name, its index in `known`, or -1. Letter case, spacing and VOC's spellings make no difference."""
    exact = {name: index for index, name in enumerate(known)}
    loose = {name_key(name): index for index, name in enumerate(known)}
    return np.array([exact.get(name, loose.get(name_key(name), -1)) for name in names], np.int64)


def name_key(name: str) -> str:
    """Equal for all spellings of a class."""
    plain = re.sub(r"[\s_-]", "", normalize("NFKC", name).casefold())
    return _COCO_SPELLING.get(plain, plain)
