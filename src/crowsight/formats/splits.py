"""The names that splits go by."""

import re
from functools import lru_cache

TRAINVAL = "trainval"
"""Only while reading: its images become `train`, unless another split has them."""

_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<trainval>train[-_]?val(?:id)?|valminusminival)|(?P<train>train(?:ing|set)?)"
    r"|(?P<val>(?:mini)?val(?:id|idation|set)?)|(?P<test>test(?:ing|set)?))(?![a-z])"
)


@lru_cache(maxsize=4096)
def split_named(path: str) -> str:
    """`train`, `val` or `test` from a path such as `valid/images` or `instances_val2017.json`; the last one wins."""
    matches = list(_SPLIT.finditer(path.lower()))
    return (matches[-1].lastgroup or "") if matches else ""
