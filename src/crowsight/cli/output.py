"""What commands print alike."""

import json


def print_json(value: object) -> None:
    """In ASCII, so that any console and any file name will do."""
    print(json.dumps(value, indent=2, default=str))
