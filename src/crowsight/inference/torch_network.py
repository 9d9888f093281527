"""A detector run by PyTorch: on GPUs, during training, and where it does not export."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from crowsight.core.geometry import round_up
from crowsight.inference.fast_path import Traits
from crowsight.inference.network import pixels_that_fit
from crowsight.models.detector import Detector


class TorchNetwork:
    """Runs the detector as it is, on the device where it lies."""

    most_lanes = 1

    def __init__(self, detector: Detector, bands: int, device: torch.device, half: bool) -> None:
        self._detector, self._device, self._half = detector, device, half
        self._turn = threading.Lock()
        self.traits = measure_traits(detector, bands)
        self.description = f"PyTorch on {device}, {'half precision' if half else 'float32'}"
        if device.type == "cuda":
            # A quarter of the card leaves room for a training run.
            memory = torch.cuda.get_device_properties(device).total_memory / 4
            self.max_pixels = pixels_that_fit(self.traits, 2 if half else 4, min(memory, 8e9))
            self.batch_pixels = min(self.max_pixels, 1 << 24)
        else:
            self.max_pixels, self.batch_pixels = pixels_that_fit(self.traits, 4), 1 << 19

    def __call__(self, images: np.ndarray, min_score: float, lanes: int = 1) -> np.ndarray:
        # Pixels travel as bytes, a quarter of their size as floats, and stay channels-last.
        batch = torch.from_numpy(np.require(images, requirements="W")).to(self._device).permute(0, 3, 1, 2)
        with self._turn, _evaluating(self._detector):
            with torch.autocast(self._device.type, torch.float16, enabled=self._half):
                outputs = self._detector(batch.float())
            threshold = torch.tensor(float(min_score), device=self._device)
            return self._detector.decode([output.float() for output in outputs], threshold).cpu().numpy()


def measure_traits(detector: Detector, bands: int) -> Traits:
    side = round_up(64, detector.size_divisor)
    multiplications, values = [0], [side * side * bands]

    def count(module: nn.Module, inputs: tuple[torch.Tensor, ...], output: object) -> None:
        weight = getattr(module, "weight", None)
        if isinstance(output, torch.Tensor):
            values.append(output.numel())
            if isinstance(weight, torch.Tensor) and weight.ndim > 1:
                counted = inputs[0] if isinstance(module, nn.ConvTranspose2d) else output
                multiplications.append(counted.numel() * weight[0].numel())

    hooks = [module.register_forward_hook(count) for module in detector.modules()]
    with _evaluating(detector):
        detector(torch.zeros(1, bands, side, side, device=next(detector.parameters(), torch.empty(0)).device))
    for hook in hooks:
        hook.remove()
    return Traits(
        size_divisor=detector.size_divisor,
        nms_iou=detector.nms_iou,
        vote_iou=detector.vote_iou,
        multiplications=sum(multiplications) / side**2,
        values=max(values) / side**2,
    )


@contextmanager
def _evaluating(detector: Detector) -> Iterator[None]:
    """Evaluation mode without gradients, and then back to training if that is where it was."""
    was_training = detector.training
    if was_training:
        detector.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        if was_training:
            detector.train()
