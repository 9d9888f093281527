"""Deformable convolution from operators that every runtime has."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_TAPS = 9


class DeformableConv(nn.Module):
    """A modulated deformable 3x3 convolution (DCNv2): each tap reads at a learned offset, with a learned gain.

    Sampling is linear, so the kernel can come first, as one 1x1 convolution a tap, and `grid_sample` second. Unlike
    torchvision's operator this exports, and it samples the output's channels, which in a neck are the fewer.
    """

    tap_positions: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.taps = nn.Conv2d(inputs, _TAPS * outputs, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.steering = nn.Conv2d(inputs, _TAPS * 3, 3, padding=1)  # x offset, y offset and gain of each tap
        for parameter in self.steering.parameters():
            nn.init.zeros_(parameter)
        # Adam moves every weight by the learning rate. Undamped, a few steps would throw a tap off the map.
        self.damping = (_TAPS * inputs) ** -0.5
        positions = torch.tensor([[x, y] for y in (-1.0, 0.0, 1.0) for x in (-1.0, 0.0, 1.0)])
        self.register_buffer("tap_positions", positions[..., None, None], persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[2:]
        steering = (self.steering(maps).float() * self.damping).reshape(-1, _TAPS, 3, height, width)
        offsets = (steering[:, :, :2] + self.tap_positions).reshape(-1, 2, height, width)
        x = offsets[:, 0] + torch.arange(width, device=maps.device).float()
        y = offsets[:, 1] + torch.arange(height, device=maps.device).float()[:, None]
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], 3)  # (batch * taps, height, width, 2)

        taps = self.taps(maps)
        sampled = F.grid_sample(taps.reshape(-1, self.outputs, height, width).float(), grid, align_corners=False)
        gained = sampled.reshape(-1, _TAPS, self.outputs, height, width) * steering[:, :, 2:].sigmoid()
        return (gained.sum(1) + self.bias[:, None, None]).to(taps.dtype)
