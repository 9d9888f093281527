"""Ctrl-C and SIGTERM, held back until the run is saved."""

import os
import signal
import threading
from typing import Any, Self


class Interrupts:
    """Inside the block a signal only sets `received`, and is delivered on leaving. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self.received and kind is None:
            signal.raise_signal(self.received)
            raise KeyboardInterrupt  # The signal's own handler let the program live.

    def _note(self, number: int, _: object) -> None:
        self.received = number
        # torchrun passes on a signal that its workers may have had already, so only a repeated Ctrl-C is urgent.
        if number == signal.SIGINT and "TORCHELASTIC_RUN_ID" not in os.environ:
            signal.signal(number, self._previous[number])
