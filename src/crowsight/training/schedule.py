"""How far a run has come, and its learning rate there."""

from crowsight.training.settings import TrainSettings
from crowsight.training.state import State

_WARM_UP_STEPS = 100
_WARM_UP_SHARE = 0.05
_PLATEAU_EPOCHS = 3
_NOMINAL_PIXELS_A_SECOND = 12e6


def measure_progress(state: State, settings: TrainSettings, epoch_share: float, seconds_to_finish: float) -> float:
    """The share of the budget that is used. Only `--minutes` looks at a clock."""
    if settings.epochs:
        return (state.epoch + epoch_share) / settings.epochs
    if settings.megapixels:
        return min(state.pixels / 1e6 / settings.megapixels, 1)
    left = max(60 * (settings.minutes or 0) - state.seconds - seconds_to_finish, 0)
    return state.training_seconds / (state.training_seconds + left) if left else 1


def fast_path_allowance(settings: TrainSettings, state: State) -> float:
    """Nominal seconds for building and checking the fast path: a long run can afford to check more frames."""
    length = 60 * settings.minutes if settings.minutes else state.pixels / _NOMINAL_PIXELS_A_SECOND
    allowance = min(max(20, 0.06 * length), 600)
    return min(allowance, 0.2 * length) if settings.minutes else allowance


def learning_rate(state: State, settings: TrainSettings) -> float:
    warm_up = min(max((state.steps + 1) / _WARM_UP_STEPS, state.progress / _WARM_UP_SHARE), 1)
    decay = {
        "linear": max(1 - state.progress, 0.01),
        "plateau": 0.1**state.plateaus,
        "step": 0.1 ** ((state.progress >= 90 / 140) + (state.progress >= 120 / 140)),
        "constant": 1,
    }[settings.schedule]
    return settings.learning_rate * warm_up * decay


def note_validation_loss(state: State, settings: TrainSettings, loss: float) -> bool:
    """Count epochs without a lower loss, for the plateau schedule. Returns whether to stop early."""
    if state.best_loss is None or loss < state.best_loss:
        state.best_loss, state.epochs_without_gain = loss, 0
    else:
        state.epochs_without_gain += 1
        state.plateaus += state.epochs_without_gain % (_PLATEAU_EPOCHS + 1) == 0
    patience = settings.patience
    return patience is not None and state.epoch >= settings.min_epochs and state.epochs_without_gain >= patience
