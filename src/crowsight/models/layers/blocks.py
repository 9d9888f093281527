"""Convolution with normalisation and activation."""

import math
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "relu": partial(nn.ReLU, inplace=True),
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
    "mish": nn.Mish,
    "swish": nn.SiLU,
    "logistic": nn.Sigmoid,
}


class Norm(nn.BatchNorm2d):
    """Batch normalisation that also trains on a lone 1x1 map, which the coarsest level of one small image is."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and maps.numel() == self.num_features:
            return F.batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(maps)


def with_norm(conv: nn.Module, channels: int, activation: str = "relu", eps: float = 1e-5) -> nn.Sequential:
    return nn.Sequential(OrderedDict(conv=conv, norm=Norm(channels, eps), activation=ACTIVATIONS[activation]()))


def conv_block(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, activation: str = "relu", eps: float = 1e-5
) -> nn.Sequential:
    return with_norm(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), outputs, activation, eps)


def logit(probability: float) -> float:
    """The bias with which an untrained output gives this probability."""
    return math.log(probability / (1 - probability))
