"""Box voting (Gidaris and Komodakis, 2015): the candidates that suppression drops still help to place the winner."""

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.geometry import OUTWARDS, centres_of, iou
from crowsight.tiling.overlaps import Overlaps

LEAST_VOTER = 0.2
"""The score that gives a vote. It is fixed, so that the user's threshold never moves a box."""


def vote(winners: Boxes, candidates: Boxes, min_iou: float) -> Boxes:
    """Move each winner to the mean of the voters of its class that overlap it, weighted by their squared scores."""
    voters = candidates[candidates.scores >= LEAST_VOTER]
    winner, voter = _within_reach(winners, voters, min_iou)
    weights = voters.scores[voter] ** 2 * (iou(winners.xyxy[winner], voters.xyxy[voter]) > min_iou)
    pulls = (voters.xyxy[voter] - winners.xyxy[winner]) * weights[:, None]
    moves = np.stack([np.bincount(winner, pull, len(winners)) for pull in pulls.T], axis=1)
    return winners.replace(
        xyxy=winners.xyxy + moves / np.maximum(np.bincount(winner, weights, len(winners)), 1e-9)[:, None]
    )


def _within_reach(winners: Boxes, voters: Boxes, min_iou: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose centres are close enough for this IoU.

    Voters enter as points, which never pair with each other: a barely trained model piles up thousands of them.
    """
    reach = winners.sides * (1 - min_iou) / (2 * min_iou) + 0.01
    around = np.tile(centres_of(winners.xyxy), 2) + np.tile(reach, 2) * OUTWARDS
    places = np.vstack([around, np.tile(centres_of(voters.xyxy), 2)])
    winner, voter = Overlaps(places, np.concatenate([winners.labels, voters.labels])).pairs()
    mixed = (winner < len(winners)) & (voter >= len(winners))
    return winner[mixed], voter[mixed] - len(winners)
