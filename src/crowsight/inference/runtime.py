"""ONNX graphs on the CPU, through OpenVINO."""

import platform
import sys
import threading
from collections import Counter
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

_CONVERTER = "openvino.tools.ovc"
_BYTES_WORTH_COMPILING = 300e6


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
    """A serialised ONNX model, compiled for this processor. Calls from several threads take turns.

    With `specialise`, the first input's commonest shape gets a compilation of its own. It does the same arithmetic,
    but reads the pixels where they lie, which spares an int8 network a sixth of its time.
    """

    def __init__(self, graph: bytes, specialise: bool = False) -> None:
        self._graph, self._specialise = graph, specialise
        self._general = self._compile()
        self._special: dict[tuple[int, ...], Any] = {}
        self._bytes_seen: Counter[tuple[int, ...]] = Counter()
        self._turn = threading.Lock()

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        shape = inputs[0].shape
        with self._turn:
            if self._specialise and shape not in self._special:
                self._bytes_seen[shape] += inputs[0].nbytes
                if self._bytes_seen[shape] > _BYTES_WORTH_COMPILING:
                    self._bytes_seen.clear()
                    self._special = {shape: self._compile(shape)}
            return self._special.get(shape, self._general).infer(list(inputs), share_inputs=True).to_tuple()

    def _compile(self, shape: tuple[int, ...] | None = None) -> Any:
        model = _core().read_model(self._graph)
        if shape:
            model.reshape({0: list(shape)})
        # Left alone, OpenVINO picks a 16-bit type where the processor has one, and boxes are off by pixels.
        options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": "NO"}
        return _core().compile_model(model, "CPU", options).create_infer_request()
