"""A detector run by PyTorch: on GPUs, during training, and where it does not export."""

import threading

import numpy as np
import torch

from crowsight.models.detector import Detector


class TorchNetwork:
    """Runs the detector as it is, on the device where it lies, and leaves its mode as it found it."""

    def __init__(self, detector: Detector, device: torch.device, half: bool) -> None:
        self._detector, self._device, self._half = detector, device, half
        self._turn = threading.Lock()
        self.size_divisor, self.nms_iou = detector.size_divisor, detector.nms_iou
        self.description = f"PyTorch on {device}, {'half precision' if half else 'float32'}"
        self.batch_pixels = 1 << 20 if device.type == "cpu" else 1 << 24
        self.max_pixels = 1 << 23 if device.type == "cpu" else 1 << 25

    def __call__(self, images: np.ndarray, min_score: float) -> np.ndarray:
        # Pixels travel as bytes, a quarter of their size as floats, and stay channels-last.
        batch = torch.from_numpy(np.require(images, requirements="W")).to(self._device).permute(0, 3, 1, 2)
        with self._turn, torch.no_grad():
            training = [module for module in self._detector.modules() if module.training]
            if training:
                self._detector.eval()
            try:
                with torch.autocast(self._device.type, torch.float16, enabled=self._half):
                    outputs = self._detector(batch.half() if self._half else batch.float())
                threshold = torch.tensor(min_score, device=self._device)
                return self._detector.decode([output.float() for output in outputs], threshold).cpu().numpy()
            finally:
                for module in training:
                    module.training = True
