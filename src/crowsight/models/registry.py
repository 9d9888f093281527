"""Detectors by name."""

from collections.abc import Callable
from importlib import import_module

import torch

from crowsight.core.errors import CrowsightError, check_choice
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


def is_registered(name: str) -> bool:
    return name in model_names() or name in _unlisted


def adopt(builder: Builder) -> str:
    """The name under which this process builds a user's detector: the one it was registered by, or else its own."""
    taken, name = (*model_names(), "darknet"), getattr(builder, "__name__", "custom")
    if registered := [known for known in _builders if _builders[known] is builder]:
        return registered[0]
    name = f"custom-{name}" if name in taken else name
    register(name, listed=False)(builder)
    return name


def build(name: str, blueprint: Blueprint) -> Detector:
    if not is_registered(name):
        check_choice("model", name, model_names())
    detector = _builders[name](blueprint)
    if not isinstance(detector, Detector):
        raise CrowsightError(f"{name} must return a Detector, but returned a {type(detector).__name__}.")
    return detector


def count_parameters(name: str, classes: int) -> int:
    with torch.device("meta"):  # shapes only: no memory, and no time spent on random numbers
        return sum(parameter.numel() for parameter in build(name, Blueprint(classes)).parameters())
