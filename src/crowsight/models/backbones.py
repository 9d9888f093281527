"""Classification networks from timm, as feature extractors for any number of bands."""

from collections.abc import Callable, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

import timm
import torch
from timm.models import get_pretrained_cfg
from torch import Tensor, nn

from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.models.detector import Blueprint

_DEEPEST_STRIDE = 32


class Backbone(nn.Module):
    """Turns images with values from 0 to 255 into one feature map for each of `strides`.

    `name` is timm's, such as `resnet18.a1_in1k`. Further keywords go to `timm.create_model`.
    """

    body: Any
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, blueprint: Blueprint, strides: Sequence[int], **settings: Any) -> None:
        super().__init__()
        published: Any = get_pretrained_cfg(name, allow_unregistered=False)
        stages = [stride.bit_length() - 2 for stride in strides]  # timm's stage 0 has stride 2
        create = partial(
            timm.create_model, name, features_only=True, out_indices=stages, in_chans=blueprint.bands, **settings
        )
        body = _fetch(name, create) if blueprint.pretrained and published.has_weights else None
        self.pretrained = body is not None
        self.body = create(pretrained=False) if body is None else body
        self.channels: tuple[int, ...] = tuple(self.body.feature_info.channels())
        self.register_buffer("mean", _for_bands(published.mean, blueprint.bands))
        self.register_buffer("std", _for_bands(published.std, blueprint.bands))

    def forward(self, images: Tensor) -> list[Tensor]:
        images = (images - self.mean) / self.std
        if not self.training or images[:, 0].numel() > _DEEPEST_STRIDE**2:
            return self.body(images)
        # One tiny image ends in a single cell, which has no batch statistics.
        maps = self.body.eval()(images)
        self.body.train()
        return maps


def _fetch(name: str, create: Callable[..., nn.Module]) -> nn.Module | None:
    """The network with its published weights, or None if the hub answers that it does not offer them."""
    try:
        return create(pretrained=True)
    except Exception as error:  # the hub's client passes on errors of its HTTP library, with no common base class
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            log.warning("The model hub does not offer the weights of %s (HTTP %d).", name, status)
            return None
        raise CrowsightError(
            f"The pretrained weights of {name} could not be fetched from huggingface.co ({type(error).__name__}). "
            "Check the network connection, or pass --no-pretrained to start from scratch."
        ) from error


def _for_bands(rgb: Sequence[float], bands: int) -> Tensor:
    """Spread a statistic over the bands as timm spreads the first kernel: merged for one band, else repeated."""
    values = [sum(rgb) / 3] if bands == 1 else [rgb[band % 3] for band in range(bands)]
    return 255 * torch.tensor(values).view(1, bands, 1, 1)
