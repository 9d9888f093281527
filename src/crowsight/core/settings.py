"""Fields of the frozen dataclasses from which flags, run folders and study files derive."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from crowsight.core.errors import CrowsightError, check_choice

T = TypeVar("T")


def setting(
    default: Any,
    help: str,
    *,
    between: tuple[float, float] = (-math.inf, math.inf),
    choices: Sequence[str] = (),
    metavar: str | None = None,
) -> Any:
    """A field with its help text and the values that it accepts."""
    metadata = {"help": help, "between": between, "choices": choices, "metavar": metavar or "|".join(choices) or None}
    return dataclasses.field(default=default, metadata=metadata)


def flag_for(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def check_settings(settings: Any) -> None:
    """Refuse values outside what their fields accept. Call it from `__post_init__`."""
    for field in dataclasses.fields(settings):
        value, flag = getattr(settings, field.name), flag_for(field.name)
        if value is None or not field.metadata:
            continue
        if field.metadata["choices"]:
            check_choice(flag, value, field.metadata["choices"])
        low, high = field.metadata["between"]
        if isinstance(value, int | float) and not (low <= value <= high and math.isfinite(value)):
            expected = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise CrowsightError(f"{flag} is {value}; it must be {expected}.")


def make_settings(kind: type[T], values: Mapping[str, Any]) -> T:
    """Build settings from a user's keywords or file, naming any that is unknown or of the wrong type."""
    for name in values:
        check_choice("setting", name, [field.name for field in dataclasses.fields(kind)])  # type: ignore[arg-type]
    try:
        return msgspec.convert(plain_values(values), kind)
    except msgspec.ValidationError as error:
        raise CrowsightError(f"Bad setting: {error}.") from error


def take_settings(kind: type[T], keywords: dict[str, Any]) -> T:
    """Build settings from the keywords that are their fields, and remove those."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return make_settings(kind, {name: keywords.pop(name) for name in names if name in keywords})


def plain_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Paths as text, and NumPy's numbers as Python's."""
    return {name: _plain(value) for name, value in values.items()}


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist() if hasattr(value, "tolist") else value
