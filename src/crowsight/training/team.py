"""The processes that train together under torchrun; usually a team of one."""

import atexit
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

import torch

from crowsight.core.errors import CrowsightError
from crowsight.core.threads import core_count
from crowsight.inference.device import select_device

T = TypeVar("T")


class Team:
    def __init__(self, device: str) -> None:
        self.device = torch.device(select_device(device))
        self.rank, self.size = 0, 1
        self._accelerator: Any = None
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

            options = [
                # A batch without objects may leave a detector's box head out of the loss.
                DistributedDataParallelKwargs(find_unused_parameters=True),
                # The others wait while the leader exports and calibrates the model.
                InitProcessGroupKwargs(backend=None, timeout=timedelta(hours=2)),
            ]
            self._accelerator = Accelerator(cpu=self.device.type == "cpu", kwargs_handlers=options)
            atexit.register(self._leave)
            self.rank, self.size = self._accelerator.process_index, self._accelerator.num_processes
            self.device = self.device if self.device.type == "cpu" else self._accelerator.device

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes."""
        return self.rank == 0

    @property
    def loading_threads(self) -> int:
        cores = core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return max(cores // 4 if self.device.type == "cpu" else min(cores - 1, 8), 1)

    def wrap(self, network: torch.nn.Module) -> torch.nn.Module:
        """The network, with its gradients averaged over the team."""
        return self._accelerator.prepare(network) if self._accelerator else network

    def without_averaging(self, wrapped: torch.nn.Module) -> AbstractContextManager:
        return self._accelerator.no_sync(wrapped) if self._accelerator else nullcontext()

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if not self._accelerator:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])

    def highest(self, *values: float) -> list[float]:
        """For each value, the largest that any rank has. Cheap enough for every step."""
        if not self._accelerator:
            return list(values)
        return self._accelerator.gather(torch.tensor([values], device=self.device)).amax(dim=0).tolist()

    def follow_leader(self, action: Callable[[], object]) -> None:
        """Run an action on the leader alone. If it fails, every rank fails alike."""
        failure = None
        if self.leads:
            try:
                action()
            except (CrowsightError, OSError) as error:
                failure = error
        if failure := self.gather(failure)[0]:
            raise failure

    def _leave(self) -> None:
        # Gloo's threads need the GIL to free their last tensors, and abort the process if Python ends first.
        time.sleep(0.2)
        self._accelerator.state.destroy_process_group()
