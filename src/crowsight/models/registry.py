"""Detectors by name."""

from collections.abc import Callable
from importlib import import_module

from crowsight.core.errors import check_choice
from crowsight.models.detector import Blueprint, Detector

Builder = Callable[[Blueprint], Detector]

_FAMILIES = ("crownet",)
_builders: dict[str, Builder] = {}


def register(name: str) -> Callable[[Builder], Builder]:
    """Decorate a function from a `Blueprint` to a `Detector`, to make it available under this name."""

    def add(builder: Builder) -> Builder:
        _builders[name] = builder
        return builder

    return add


def model_names() -> list[str]:
    for family in _FAMILIES:
        import_module(f"crowsight.models.{family}")
    return list(_builders)


def build(name: str, blueprint: Blueprint) -> Detector:
    check_choice("model", name, model_names())
    return _builders[name](blueprint)
