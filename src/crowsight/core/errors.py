"""The error that a user's mistake ends in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class CrowsightError(Exception):
    """Bad input. The message names the file, what was found and what to do."""


def check_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of the choices, and list them."""
    known = list(choices)
    if value not in known:
        raise CrowsightError(f"Unknown {what} {value!r}. Choose one of: {', '.join(known)}.")


@contextmanager
def needs_geo_extra() -> Iterator[None]:
    """Wraps the imports of the optional geographic libraries."""
    try:
        yield
    except ImportError as error:
        raise CrowsightError(f'Rasters and map layers need {error.name}. Run: pip install "crowsight[geo]"') from error
