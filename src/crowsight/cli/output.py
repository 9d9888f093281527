"""What commands print alike."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crowsight.core.progress import log


def print_json(value: object) -> None:
    """In ASCII, so that any console and any file name will do."""
    print(json.dumps(value, indent=2, default=str))


def print_result(result: Any, in_words: Callable[[Any], str], as_json: bool, report: Path | None) -> None:
    """A result that has `to_dict`, and where its page was written."""
    if as_json:
        print_json(result.to_dict())
    else:
        print(in_words(result))
    if report:
        log.info("Wrote %s.", report)
