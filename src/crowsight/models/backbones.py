"""Classification networks from timm, as feature extractors for any number of bands."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.models import get_pretrained_cfg
from torch import Tensor, nn

from crowsight.core.errors import CrowsightError
from crowsight.models.detector import Blueprint


class Backbone(nn.Module):
    """Turns images with values from 0 to 255 into one feature map for each of `strides`.

    `name` is timm's, such as `resnet18.a1_in1k`. Further keywords go to `timm.create_model`.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, blueprint: Blueprint, strides: Sequence[int], **settings: Any) -> None:
        super().__init__()
        published = get_pretrained_cfg(name)
        self.pretrained = blueprint.pretrained and published.has_weights
        stages = [stride.bit_length() - 2 for stride in strides]  # timm's stage 0 has stride 2
        try:
            self.body = timm.create_model(
                name, self.pretrained, features_only=True, out_indices=stages, in_chans=blueprint.bands, **settings
            )
        except Exception as error:
            # The hub's client raises the errors of whichever HTTP library it uses, which share no base class.
            if not self.pretrained:
                raise
            raise CrowsightError(
                f"The pretrained weights of {name} could not be fetched from huggingface.co ({type(error).__name__}). "
                "Check the network connection, or pass --no-pretrained to start from scratch."
            ) from error
        self.channels: tuple[int, ...] = tuple(self.body.feature_info.channels())  # type: ignore[union-attr, operator]
        self.register_buffer("mean", _for_bands(published.mean, blueprint.bands))
        self.register_buffer("std", _for_bands(published.std, blueprint.bands))

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body((images - self.mean) / self.std)


def _for_bands(rgb: Sequence[float], bands: int) -> Tensor:
    """Spread a statistic over the bands as timm spreads the first kernel: merged for one band, else repeated."""
    values = [sum(rgb) / 3] if bands == 1 else [rgb[band % 3] for band in range(bands)]
    return 255 * torch.tensor(values).view(1, bands, 1, 1)
