"""Decoded frames, shared by the loading threads within a memory budget."""

from collections import OrderedDict
from concurrent.futures import Future
from threading import Lock

from crowsight.images.pixels import Pixels, resize
from crowsight.images.read import read_frame
from crowsight.tiling.plan import Plan, resized_sides


class FrameCache:
    """Holds the most recently used frames at the scale that tiles are cut from."""

    def __init__(self, plan: Plan, memory_bytes: float) -> None:
        self._frames, self._bands = plan.dataset.frames, plan.bands
        self._sides = resized_sides(plan.dataset, plan.settings)
        self._bytes = self._sides.prod(axis=1) * len(plan.bands.order)
        self._free = memory_bytes
        self._held: OrderedDict[int, Future[Pixels]] = OrderedDict()
        self._lock = Lock()

    def clear(self) -> None:
        with self._lock:
            self._free += self._bytes[list(self._held)].sum()
            self._held.clear()

    def __getitem__(self, frame: int) -> Pixels:
        with self._lock:
            missing = frame not in self._held
            if missing:
                self._free -= self._bytes[frame]
                while self._free < 0 and self._held:
                    self._free += self._bytes[self._held.popitem(last=False)[0]]
                self._held[frame] = Future()
            self._held.move_to_end(frame)
            pixels = self._held[frame]
        if missing:
            try:
                pixels.set_result(resize(read_frame(self._frames[frame], self._bands), *self._sides[frame].tolist()))
            except BaseException as error:  # Threads that wait for this frame must hear of it too.
                pixels.set_exception(error)
        return pixels.result()
