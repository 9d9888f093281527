"""Box voting (Gidaris and Komodakis, 2015): the candidates that suppression drops still help to place the winner."""

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.geometry import iou
from crowsight.tiling.overlaps import Overlaps

LEAST_VOTER = 0.2
"""The score that gives a vote. It is fixed, so that the user's threshold never moves a box."""


def vote(winners: Boxes, candidates: Boxes, min_iou: float) -> Boxes:
    """Move each winner to the mean of the voters of its class that overlap it, weighted by their squared scores."""
    voters = candidates[candidates.scores >= LEAST_VOTER]
    both = Boxes.concatenate([winners, voters])
    winner, voter = Overlaps(both.xyxy, both.labels).pairs()
    mixed = (winner < len(winners)) & (voter >= len(winners))
    winner, voter = winner[mixed], voter[mixed]
    weights = both.scores[voter] ** 2 * (iou(both.xyxy[winner], both.xyxy[voter]) > min_iou)
    pulls = (both.xyxy[voter] - both.xyxy[winner]) * weights[:, None]
    moves = np.stack([np.bincount(winner, pull, len(winners)) for pull in pulls.T], axis=1)
    return winners.replace(
        xyxy=winners.xyxy + moves / np.maximum(np.bincount(winner, weights, len(winners)), 1e-9)[:, None]
    )
