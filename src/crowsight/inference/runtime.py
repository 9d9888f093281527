"""ONNX graphs on the CPU, through OpenVINO."""

import platform
import sys
import threading
from collections import Counter
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np

from crowsight.core.errors import CrowsightError

Shape = tuple[int, ...]
_Variant = tuple[int, Shape | None]
"""Of a compilation: its lanes, and the one shape that it takes, if it is special."""

_CONVERTER = "openvino.tools.ovc"
_BYTES_WORTH_COMPILING = 300e6
_FIRST_USE = threading.Lock()
"""OpenVINO's bindings fill tables on first use, and deadlock on the GIL if two threads get there together."""


@cache
def openvino() -> ModuleType:
    """OpenVINO without its model converter, whose import reports usage to Intel and writes an id to the home folder."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        module = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    # A program that does want the converter still finds it in its usual place.
    vars(module)["convert_model"] = lambda *args, **kwargs: import_module(_CONVERTER).convert_model(*args, **kwargs)
    return module


def has_fast_int8() -> bool:
    """Elsewhere than on x86, OpenVINO imitates many int8 layers in float, which is slower than float itself."""
    return platform.machine().lower() in ("x86_64", "amd64")


@cache
def _core() -> Any:
    return openvino().Core()


class Runner:
    """A serialised ONNX model, compiled for this processor when first needed.

    The cores are divided into `lanes`, each of which serves one calling thread at a time. One lane answers soonest;
    several get more done, since no core waits for another after each layer.

    With `specialise`, the first input's commonest shape gets a compilation of its own. It does the same arithmetic,
    but reads the pixels where they lie, which spares an int8 network a sixth of its time.
    """

    def __init__(self, graph: bytes, specialise: bool = False) -> None:
        self._model, self._specialise = _core().read_model(graph), specialise
        self._idle: dict[_Variant, SimpleQueue[Any]] = {}
        self._bytes_seen: Counter[_Variant] = Counter()

    def __call__(self, *inputs: np.ndarray, lanes: int = 1) -> tuple[np.ndarray, ...]:
        try:
            with _FIRST_USE:
                key = self._variant(inputs[0], lanes)
                if (idle := self._idle.get(key)) is None:
                    self._idle = {old: idle for old, idle in self._idle.items() if _stays_beside(old, key)}
                    idle = self._idle[key] = self._compile(*key)
                    return _infer(idle, inputs)
            return _infer(idle, inputs)
        except (RuntimeError, UnicodeDecodeError) as error:  # Its message may quote damaged bytes.
            cause = str(error).strip().rpartition("\n")[2]
            raise CrowsightError(f"OpenVINO cannot run this model here: {cause}. Its file may be damaged.") from error

    def _variant(self, first: np.ndarray, lanes: int) -> _Variant:
        special = lanes, first.shape
        self._bytes_seen[special] += first.nbytes
        if self._specialise and self._bytes_seen[special] > _BYTES_WORTH_COMPILING:
            self._bytes_seen.clear()
            return special
        return special if special in self._idle else (lanes, None)

    def _compile(self, lanes: int, shape: Shape | None) -> SimpleQueue[Any]:
        model = self._model.clone()
        if shape:
            model.reshape({0: list(shape)})
        # Left alone, OpenVINO picks a 16-bit type where the processor has one, and boxes are off by pixels.
        options: dict[str, object] = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": "NO"}
        if lanes > 1:
            options |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": lanes}
        compiled, idle = _core().compile_model(model, "CPU", options), SimpleQueue[Any]()
        for _ in range(lanes):
            idle.put(compiled.create_infer_request())
        return idle


def _stays_beside(old: _Variant, new: _Variant) -> bool:
    """Each compilation holds its own buffers. One special shape is kept, and one count of lanes besides 1."""
    (old_lanes, old_shape), (lanes, shape) = old, new
    return not (old_shape and shape) and (1 in (old_lanes, lanes) or old_lanes == lanes)


def _infer(idle: SimpleQueue[Any], inputs: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    request = idle.get()
    try:
        return request.infer(list(inputs), share_inputs=True).to_tuple()
    finally:
        idle.put(request)
