"""Command-line flags derived from settings dataclasses, so that each default and its help are written once."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any, get_type_hints

from typer import Option


def with_flags(
    parameter: str, settings: type, chosen: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command one flag for each field of `settings`.

    The command's `parameter` receives a dict of only those that the user gave, so that flags can override a recipe.
    `chosen` names the fields whose default the command picks by itself.
    """
    types = get_type_hints(settings)
    fields = [field for field in dataclasses.fields(settings) if "help" in field.metadata]
    flags = [_flag(field, types[field.name], field.name in chosen) for field in fields]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            values = {flag.name: arguments.pop(flag.name) for flag in flags}
            command(**arguments, **{parameter: {name: value for name, value in values.items() if value is not None}})

        own = [
            other.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for other in inspect.signature(command).parameters.values()
            if other.name != parameter
        ]
        run.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in [*own, *flags]}
        return run

    return decorate


def _flag(field: dataclasses.Field, kind: Any, is_chosen: bool) -> inspect.Parameter:
    shown = "" if field.default is None else f"  [default: {'chosen' if is_chosen else field.default}]"
    option = Option(help=field.metadata["help"] + shown, metavar=field.metadata["metavar"], show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
