"""From a level's map to candidate boxes, in operations that export."""

import torch
from torch import Tensor

from crowsight.models.crownet.levels import Level, to_boxes
from crowsight.models.crownet.network import BOX_CHANNELS

_KNEE = 0.2


def decode_level(values: Tensor, level: Level, min_score: Tensor) -> Tensor:
    """Rows of x1, y1, x2, y2, score, label, image. Only the few cells that pass are turned into boxes."""
    values = values.float()
    # One cheap pass finds the features with any candidate; all else works on those alone.
    image, y, x = (_scores(values[..., BOX_CHANNELS:].amax(dim=(3, 4))) >= min_score).nonzero().unbind(dim=1)
    features = values[image, y, x]  # (features, cells of one feature, channels)
    scores = _scores(features[..., BOX_CHANNELS:])
    feature, part, label = (scores >= min_score).nonzero().unbind(dim=1)

    parts = values.new_tensor([(column, row) for row in range(level.split) for column in range(level.split)])
    places = torch.stack([x, y], dim=1).float()[feature] * level.split + parts[part]
    boxes = to_boxes(features[feature, part][:, :BOX_CHANNELS], (places + 0.5) * level.stride, level.unit)
    rest = torch.stack([scores[feature, part, label], label.float(), image[feature].float()], dim=1)
    return torch.cat([boxes, rest], dim=1)


def _scores(logits: Tensor) -> Tensor:
    """Probabilities, with those below the knee pressed towards 0 in the same order.

    Focal loss leaves plain background near 0.03, so a low threshold would otherwise pass every cell of a frame.
    """
    chances = logits.sigmoid()
    squares = chances * chances
    fourth = squares * squares
    return chances * fourth / (fourth + _KNEE**4)
