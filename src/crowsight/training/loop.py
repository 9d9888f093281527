"""The one training loop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from crowsight.core.card import ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import read_card, write_arrays
from crowsight.core.progress import Progress, log
from crowsight.evaluation.score import score
from crowsight.evaluation.thresholds import with_thresholds
from crowsight.models.store import load_weights, save_detector
from crowsight.tiling.plan import Plan
from crowsight.training.augment import augmentation_at
from crowsight.training.extra_tiles import false_alarm_tiles, with_tiles
from crowsight.training.finish import finish_model, finish_seconds
from crowsight.training.interrupts import Interrupts
from crowsight.training.learner import Learner
from crowsight.training.loader import Loader
from crowsight.training.order import deal
from crowsight.training.run_folder import RunFolder
from crowsight.training.schedule import fast_path_allowance, learning_rate, measure_progress, note_validation_loss
from crowsight.training.settings import TrainSettings
from crowsight.training.state import State
from crowsight.training.team import Team
from crowsight.training.validation import Validation, detect_together

Callback = Callable[[dict[str, float]], object]

_SECONDS_BETWEEN_CHECKPOINTS = 120
_TRAINED_PER_VALIDATED_PIXEL = 10
_ALWAYS_AFFORDABLE_PIXELS = 256e6
_VALIDATION_SPEED_UP = 2
"""How much faster a pixel is validated than trained on, until it has been measured."""
_SLOW_FIRST_STEPS = 20
_HARD_SHARE = 0.1


@dataclass
class Trainer:
    settings: TrainSettings
    state: State
    plan: Plan
    loader: Loader
    learner: Learner
    validation: Validation
    folder: RunFolder
    team: Team
    clock_zero: float
    """When the run would have started, had it never been stopped."""
    callbacks: Sequence[Callback] = ()

    def run(self) -> None:
        state = self.state
        self._saved_at = time.monotonic()
        with Interrupts() as interrupts, Progress("Training", 1, unit="", done=state.progress) as bar:
            while state.progress < 1:
                if signal := self._train_epoch(interrupts, bar):
                    interrupts.received = signal
                    self._save_and_stop()
                    return
                self._end_epoch()
        if self.settings.minutes and state.steps < _SLOW_FIRST_STEPS:
            log.warning("Only %d step(s) fitted in the time, too few to learn from. Raise --minutes.", state.steps)
        if self.settings.fast_path:
            self.loader.cache.clear()  # Building it takes memory of its own.
            self.team.follow_leader(self._build_fast_path)
        self.team.follow_leader(self.folder.mark_finished)

    def _train_epoch(self, interrupts: Interrupts, bar: Progress) -> int:
        """Returns the signal that stopped it, or 0. A rank that acted on its own would leave the others waiting."""
        state, settings, team = self.state, self.settings, self.team
        self.loader.plan = with_tiles(self.plan, state.hard_tiles)
        shares = deal(self.loader.epoch(state.epoch), team.size, settings.accumulate)
        orders, augmentation, signalled = shares[team.rank], None, 0.0
        while state.batches < len(orders) and state.progress < 1 and not signalled:
            started = time.monotonic()
            if augmentation != (augmentation := augmentation_at(settings.augment, state.progress)):
                stream = self.loader.stream(orders[state.batches :], team.loading_threads, state.progress)
            batches = list(islice(stream, settings.accumulate))
            waited = time.monotonic() - started
            terms = self.learner.step(batches, learning_rate(state, settings), state.steps)

            done = slice(state.batches, state.batches + len(batches))
            state.pixels += sum(order.pixels for share in shares for order in share[done])
            state.batches, state.steps = done.stop, state.steps + 1
            state.loss_sums = {name: state.loss_sums.get(name, 0) + value for name, value in terms.items()}
            # The ranks must agree on all that steers the loop.
            now, before = time.monotonic(), state.progress
            state.seconds, step_seconds, waited, signalled, diverged, save = team.highest(
                now - self.clock_zero,
                now - started,
                waited,
                interrupts.received,
                not math.isfinite(sum(terms.values())),
                now - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS,
            )
            if diverged:
                raise self._divergence(terms, orders[done][-1].samples)
            state.training_seconds += step_seconds
            state.waiting_seconds += waited
            state.progress = measure_progress(state, settings, done.stop / len(orders), self._seconds_to_finish())
            bar.advance(state.progress - before, f"epoch {state.epoch + 1}, loss {self._mean_loss():.3f}")
            if save and state.progress < 1:
                self._save_checkpoint()
        return int(signalled)

    def _end_epoch(self) -> None:
        state, settings = self.state, self.settings
        state.epoch += 1
        row = {
            "epoch": state.epoch,
            "megapixels": state.pixels / 1e6,
            "minutes": state.seconds / 60,
            "waiting_share": state.waiting_seconds / state.training_seconds,
            "learning_rate": learning_rate(state, settings),
            "loss": self._mean_loss(),
        } | {f"loss_{name}": total / state.batches for name, total in state.loss_sums.items()}
        state.batches, state.loss_sums = 0, {}

        frames = state.validation_frames = self._validation_frames()
        if settings.watches_validation_loss:
            row["val_loss"] = self.validation.loss(frames, self.learner, self.team)
            if note_validation_loss(state, settings, row["val_loss"]):
                log.info("Stopping early: no lower validation loss in %d epochs.", state.epochs_without_gain)
                state.progress = 1
        kept = bool(settings.keep_every) and state.epoch % (settings.keep_every or 1) == 0
        due = state.pixels - state.pixels_at_validation >= _TRAINED_PER_VALIDATED_PIXEL * self.validation.pixels(frames)
        validated = state.progress >= 1 or kept or settings.watches_validation_loss or (due and state.progress < 0.9)
        if validated:
            row |= self._validate(kept)
            if settings.hard_background and state.progress < 0.9:
                self._feed_back_false_alarms()
        state.history.append(row)
        if validated:
            self._save_checkpoint()
        self.team.follow_leader(lambda: self._report(row))

    def _validate(self, kept: bool) -> dict[str, float]:
        state, started = self.state, time.monotonic()
        truth = self.validation.first(state.validation_frames)
        found = detect_together(truth, self.learner, state.card, self.team)
        scores = score(truth, found, "coco")
        card = with_thresholds(state.card, truth, found)
        is_best = state.best_ap <= scores.AP
        paths = [self.folder.model] * is_best + [self.folder.epochs / f"{state.epoch:04}.safetensors"] * kept
        paths += [self.folder.last] * (state.progress >= 1)
        self.team.follow_leader(lambda: self._save_models(paths, card))
        state.best_ap, state.pixels_at_validation = max(scores.AP, state.best_ap), state.pixels
        (state.validation_seconds,) = self.team.highest(time.monotonic() - started)
        subset = (
            f" on {len(truth)} of {len(self.validation.dataset)} frames"
            if len(truth) < len(self.validation.dataset)
            else ""
        )
        best = ", the best so far" if is_best else ""
        log.info("Epoch %d: AP %.3f, AP50 %.3f (coco)%s%s", state.epoch, scores.AP, scores.AP50, subset, best)
        return {"AP": scores.AP, "AP50": scores.AP50}

    def _feed_back_false_alarms(self) -> None:
        state, train = self.state, self.plan.dataset
        frames = np.random.default_rng([self.settings.seed, state.epoch]).permutation(len(train))
        frames = frames[: state.validation_frames]
        found = detect_together(train.select(frames), self.learner, state.card, self.team)
        most = math.ceil(_HARD_SHARE * len(self.plan))
        state.hard_tiles = (false_alarm_tiles(self.plan, frames, found, most) + state.hard_tiles)[:most]

    def _validation_frames(self) -> int:
        """All, unless scoring them would take a large part of the run. Settled once, so that scores compare."""
        state, settings = self.state, self.settings
        if settings.minutes:
            affordable = state.speed * 60 * settings.minutes / _TRAINED_PER_VALIDATED_PIXEL
        else:
            affordable = max(state.pixels / state.progress / _TRAINED_PER_VALIDATED_PIXEL, _ALWAYS_AFFORDABLE_PIXELS)
        return state.validation_frames or self.validation.frames_within(affordable)

    def _seconds_to_finish(self) -> float:
        state = self.state
        if not self.settings.minutes:
            return 0
        expected = self.validation.pixels(self._validation_frames()) / state.speed / _VALIDATION_SPEED_UP
        if state.steps < _SLOW_FIRST_STEPS:  # A guess from these alone could end the run before it has begun.
            expected = min(expected, state.training_seconds)
        return (state.validation_seconds or expected) + (self._fast_path_seconds if self.settings.fast_path else 0)

    @cached_property
    def _fast_path_seconds(self) -> float:
        allowance = fast_path_allowance(self.settings, self.state)
        return finish_seconds(self.learner.detector, self.state.card, self.plan, self.validation.dataset, allowance)

    def _mean_loss(self) -> float:
        return sum(self.state.loss_sums.values()) / self.state.batches

    def _report(self, row: dict[str, float]) -> None:
        self.folder.write_metrics(self.state.history)
        for callback in self.callbacks:
            callback(dict(row))

    def _save_models(self, paths: Sequence[Path], card: ModelCard) -> None:
        for path in paths:
            save_detector(path, self.learner.averaged, card)

    def _save_checkpoint(self) -> None:
        self.team.follow_leader(lambda: write_arrays(self.folder.checkpoint, self.state, self.learner.arrays()))
        self._saved_at = time.monotonic()

    def _save_and_stop(self) -> None:
        if self.state.progress >= 1:
            self._end_epoch()
        self._save_checkpoint()
        if self.team.leads and self.state.best_ap < 0:
            save_detector(self.folder.model, self.learner.averaged, self.state.card)
        log.warning("Stopped and saved. %s is usable, and --resume continues it.", self.folder.path)

    def _build_fast_path(self) -> None:
        detector, state = self.learner.averaged.eval(), self.state
        load_weights(detector, self.folder.model)
        val, seed, seconds = self.validation.dataset, self.settings.seed, fast_path_allowance(self.settings, state)
        finish_model(
            self.folder.path, detector, read_card(self.folder.model), self.plan, val, self.team.device, seed, seconds
        )

    def _divergence(self, terms: dict[str, float], samples: list[int]) -> CrowsightError:
        plan, state = self.loader.plan, self.state
        names = ", ".join(sorted({plan.dataset.frames[plan.frame_index[sample]].file_name for sample in samples})[:3])
        broken = ", ".join(f"{name} is {value}" for name, value in terms.items() if not math.isfinite(value))
        kept = f"The best model so far is {self.folder.model}." if state.best_ap >= 0 else "No model was saved yet."
        return CrowsightError(
            f"The loss is no longer finite at step {state.steps} ({broken or 'in another process'}), at learning rate "
            f"{learning_rate(state, self.settings):.2g}, on a batch from {names}. The usual cause is too high a rate: "
            f"train again with a lower --learning-rate. {kept}"
        )
