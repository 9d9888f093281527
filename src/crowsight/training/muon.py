"""Muon (Jordan et al., 2024): momentum with orthogonalised updates, which learns more from each step than Adam."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_ADAM_BETAS = (0.9, 0.99)
_ADAM_UPDATE_SIZE = 0.2
"""The typical root mean square of Adam's updates. Matching it lets one learning rate serve both (Liu et al., 2025)."""
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3


class Muon(torch.optim.Optimizer):
    """Muon for a model's hidden convolutions, and AdamW for the rest. Biases and norms do not decay.

    PyTorch's own Muon takes only matrices, and needs a second optimizer beside it.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        # A convolution without a bias is followed by a norm, so it is not an output layer.
        convolutions = (module for module in model.modules() if isinstance(module, nn.Conv2d))
        hidden = {conv.weight for conv in convolutions if conv.bias is None and conv.groups == 1}
        trained = [each for each in model.parameters() if each.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in trained if each in hidden], "orthogonal": True},
            {"params": [each for each in trained if each not in hidden and each.ndim > 1]},
            {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
        ]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "orthogonal": False})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [each for each in group["params"] if each.grad is not None]):
                continue
            gradients = [each.grad for each in weights]
            updates = (self._muon if group["orthogonal"] else self._adam)(weights, gradients)
            if group["weight_decay"]:
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, list(updates), alpha=-group["lr"])

    def _muon(self, weights: list[Tensor], gradients: list[Tensor]) -> Sequence[Tensor]:
        momenta = self._buffers(weights, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        # The order of the columns does not matter, and this one needs no copy of channels-last weights.
        ahead = [each.permute(0, 2, 3, 1) for each in torch._foreach_lerp(gradients, momenta, _MOMENTUM)]
        updates = orthogonalise([each.flatten(1) for each in ahead])
        torch._foreach_mul_(updates, [_ADAM_UPDATE_SIZE * max(each.shape) ** 0.5 for each in updates])
        return [update.reshape(like.shape).permute(0, 3, 1, 2) for update, like in zip(updates, ahead, strict=True)]

    def _adam(self, weights: list[Tensor], gradients: list[Tensor]) -> Sequence[Tensor]:
        means, squares = self._buffers(weights, "mean"), self._buffers(weights, "square")
        steps = self._buffers(weights, "step")
        torch._foreach_add_(steps, 1)
        torch._foreach_lerp_(means, gradients, 1 - _ADAM_BETAS[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - _ADAM_BETAS[1])
        # The mean is left biased towards zero, which only softens the first few steps.
        spreads = torch._foreach_div(squares, [1 - _ADAM_BETAS[1] ** step.item() for step in steps])
        torch._foreach_sqrt_(spreads)
        torch._foreach_add_(spreads, 1e-8)
        return torch._foreach_div(means, spreads)

    def _buffers(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros(()) if name == "step" else torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]


def orthogonalise(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values pushed towards 1, by Newton-Schulz iterations.

    The iterations run on the small Gram matrices, batched by size, so that only two products touch a whole matrix.
    """
    wide = [each if len(each) <= each.shape[1] else each.T for each in matrices]
    by_size = defaultdict(list)
    for index, matrix in enumerate(wide):
        by_size[len(matrix)].append(index)
    for indices in by_size.values():
        roots = _inverse_roots(torch.stack([wide[index] @ wide[index].T for index in indices]))
        for index, root in zip(indices, roots, strict=True):
            wide[index] = root @ wide[index]
    return [result if result.shape == each.shape else result.T for result, each in zip(wide, matrices, strict=True)]


def _inverse_roots(grams: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    traces = grams.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-24
    grams, roots = grams / traces, traces.rsqrt()
    for iteration in range(_ITERATIONS):
        factor = torch.baddbmm(grams, grams, grams, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        roots = factor @ roots if iteration else factor * roots
        if iteration + 1 < _ITERATIONS:
            grams = factor @ grams @ factor
    return roots
