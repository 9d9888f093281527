"""Detectors by name."""

from collections.abc import Callable
from importlib import import_module

import torch

from crowsight.core.errors import check_choice
from crowsight.models.detector import Blueprint, Detector

Builder = Callable[[Blueprint], Detector]

_FAMILIES = ("crownet", "yolo.family", "centernet.family", "efficientdet.family")
_builders: dict[str, Builder] = {}
_unlisted: set[str] = set()


def register(name: str, listed: bool = True) -> Callable[[Builder], Builder]:
    """Decorate a function from a `Blueprint` to a `Detector`, to make it available under this name.

    One that is not `listed` cannot be built from its name alone, so users are not offered it.
    """

    def add(builder: Builder) -> Builder:
        _builders[name] = builder
        if not listed:
            _unlisted.add(name)
        return builder

    return add


def model_names() -> list[str]:
    for family in _FAMILIES:
        import_module(f"crowsight.models.{family}")
    return [name for name in _builders if name not in _unlisted]


def build(name: str, blueprint: Blueprint) -> Detector:
    names = model_names()
    if name not in _unlisted:
        check_choice("model", name, names)
    return _builders[name](blueprint)


def count_parameters(name: str, classes: int) -> int:
    with torch.device("meta"):  # shapes only: no memory, and no time spent on random numbers
        return sum(parameter.numel() for parameter in build(name, Blueprint(classes)).parameters())
