"""A detector with its optimizer and moving average: one step of learning, and the tensors to resume from."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

import numpy as np
import torch

from crowsight.models.detector import Detector
from crowsight.models.store import to_arrays
from crowsight.training.loader import Batch
from crowsight.training.muon import Muon
from crowsight.training.settings import TrainSettings
from crowsight.training.team import Team

_MAX_GRADIENT_NORM = 10.0
_AVERAGED_SHARE = 0.03
"""The average spans about this share of the steps so far, so one rule serves runs of any length."""


class Learner:
    def __init__(self, detector: Detector, settings: TrainSettings, team: Team) -> None:
        self._team = team
        self.detector = detector.to(team.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.averaged = copy.deepcopy(self.detector).eval() if settings.average else self.detector
        self._wrapped = team.wrap(self.detector)
        self._optimizer = _make_optimizer(self.detector, settings)
        self._half = half_type(team.device) if settings.mixed_precision else None
        self._scaler = torch.amp.GradScaler(team.device.type, enabled=self._half == torch.float16)

    def step(self, batches: Sequence[Batch], rate: float, steps_done: int) -> dict[str, float]:
        """Learn from the batches at once. Returns the loss terms, summed over them."""
        terms: dict[str, torch.Tensor | float] = defaultdict(float)
        for batch in batches:
            with nullcontext() if batch is batches[-1] else self._team.without_averaging(self._wrapped):
                losses = self.losses(self._wrapped, batch)
                self._scaler.scale(torch.stack(list(losses.values())).sum() / len(batches)).backward()
            for name, loss in losses.items():
                terms[name] += loss.detach()
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._scaler.unscale_(self._optimizer)
        if not isinstance(self._optimizer, Muon):  # Its steps have a set size anyway.
            torch.nn.utils.clip_grad_norm_(self.detector.parameters(), _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        if self.averaged is not self.detector:
            self._update_average(1 / (1 + _AVERAGED_SHARE * steps_done))
        return {name: float(value) for name, value in terms.items()}

    def losses(self, network: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        images, targets = batch.to(self._team.device)
        with torch.autocast(self._team.device.type, self._half, enabled=self._half is not None):
            outputs = network(images)
        return (network if isinstance(network, Detector) else self.detector).loss(outputs, targets)

    def arrays(self) -> dict[str, np.ndarray]:
        tensors = {f"weights/{name}": value for name, value in self.detector.state_dict().items()}
        if self.averaged is not self.detector:
            tensors |= {f"average/{name}": value for name, value in self.averaged.state_dict().items()}
        for index, slots in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": torch.as_tensor(value) for name, value in slots.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        return to_arrays(tensors)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, array in arrays.items():
            part, name = key.split("/", 1)
            parts[part][name] = torch.from_numpy(array)
        self.detector.load_state_dict(parts["weights"])
        self.averaged.load_state_dict(parts["average"] or parts["weights"])
        optimizer = self._optimizer.state_dict()
        parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        for key, value in parts["optimizer"].items():
            index, name = key.split("/")
            like = parameters[int(index)]
            # Fused optimizers walk a parameter and its moments side by side, so their layouts must agree.
            laid_out = torch.empty_like(like).copy_(value) if value.shape == like.shape else value
            optimizer["state"].setdefault(int(index), {})[name] = laid_out
        self._optimizer.load_state_dict(optimizer)
        torch.set_rng_state(parts["random"]["cpu"])

    @torch.no_grad()
    def _update_average(self, weight: float) -> None:
        averaged, current = (
            [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
            for network in (self.averaged, self.detector)
        )
        torch._foreach_lerp_(averaged, current, weight)


def _make_optimizer(detector: Detector, settings: TrainSettings) -> torch.optim.Optimizer:
    if settings.optimizer == "muon":
        return Muon(detector, settings.learning_rate, settings.weight_decay)
    learned = [parameter for parameter in detector.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in learned if parameter.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [parameter for parameter in learned if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, momentum=0.9, nesterov=True)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, settings.learning_rate, fused=True)


def half_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device has instructions for, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else None
