"""Progress on standard error: a bar on a terminal, plain lines in a log.

The library speaks through the `crowsight` logger. Progress shows when that logger is at INFO, as the CLI sets it.
"""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Self, TypeVar

log = logging.getLogger("crowsight")

T = TypeVar("T")
_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Counts work done, and shows its rate and the time left. Without a unit, the total is only a scale."""

    def __init__(self, title: str, total: float | None, unit: str = "images", done: float = 0) -> None:
        self._title, self._total, self._unit = title, total, unit
        self._done = self._done_at_start = done
        self._started = self._last_line = time.monotonic()
        self._bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(20),
                progress.TextColumn("{task.fields[state]}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=2,
            )
            self._task = self._bar.add_task(title, total=total, state="")
            self._bar.update(self._task, completed=done)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, amount: float = 1, note: str = "") -> None:
        self._done += amount
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._task, completed=self._done, state=self._state(now, note))
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info("%s: %s", self._title, self._state(now, note))

    def skip(self, amount: float) -> None:
        """Count work that an earlier run did, and that says nothing of the rate."""
        self._done += amount
        self._done_at_start += amount

    def _state(self, now: float, note: str) -> str:
        rate = (self._done - self._done_at_start) / max(now - self._started, 1e-6)
        parts = [f"{self._done / self._total:.0%}"] if self._total else []
        if self._unit:
            parts.append(f"{self._done:,.0f} {self._unit}, {rate:.1f} a second")
        if self._total and rate > 0:
            parts.append(f"{timedelta(seconds=round(max(self._total - self._done, 0) / rate))} left")
        return ", ".join([*parts, note] if note else parts)


def track(items: Iterable[T], title: str, total: int | None, unit: str = "images") -> Iterator[T]:
    """Yield the items while showing progress."""
    with Progress(title, total, unit) as progress:
        for item in items:
            yield item
            progress.advance()
