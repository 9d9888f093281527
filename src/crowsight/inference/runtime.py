"""ONNX graphs on the CPU, through OpenVINO."""

import platform
import sys
import threading
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

_CONVERTER = "openvino.tools.ovc"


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
    """A serialised ONNX model, compiled for this processor. Calls from several threads take turns."""

    def __init__(self, graph: bytes) -> None:
        # Left alone, OpenVINO picks a 16-bit type where the processor has one, and boxes are off by pixels.
        options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": "NO"}
        self._request = _core().compile_model(_core().read_model(graph), "CPU", options).create_infer_request()
        self._turn = threading.Lock()

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        with self._turn:
            return self._request.infer(list(inputs), share_inputs=True).to_tuple()
