"""A detector's ONNX graph, run on the CPU without torch."""

import numpy as np

from crowsight.core.threads import thread_count
from crowsight.inference.network import pixels_that_fit
from crowsight.inference.runtime import Runner
from crowsight.inference.stored import StoredGraph


class GraphNetwork:
    def __init__(self, stored: StoredGraph) -> None:
        _, fast_path, graph, int8 = stored
        self._run = Runner(graph, specialise=int8)
        self.traits = fast_path.traits
        self.description = f"OpenVINO on cpu, {'int8' if int8 else 'float32'}"
        self.max_pixels = pixels_that_fit(self.traits, 1 if int8 else 4)
        self.batch_pixels, self.most_lanes = 0, thread_count()

    def __call__(self, images: np.ndarray, min_score: float, lanes: int = 1) -> np.ndarray:
        return self._run(images, np.array(min_score, np.float32), lanes=lanes)[0]
