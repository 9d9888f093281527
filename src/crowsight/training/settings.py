"""Everything that shapes a training run, and the recipes of the two papers."""

from dataclasses import dataclass
from typing import Any

from crowsight.core.errors import CrowsightError
from crowsight.core.settings import setting
from crowsight.tiling.settings import TilingSettings

BUDGETS = ("minutes", "epochs", "megapixels")
RECIPES = ("crow-paper", "yolov3-study")
_HUGE = 1e12


@dataclass(frozen=True, kw_only=True)
class TrainSettings(TilingSettings):
    model: str = setting(
        "crownet-s", "The detector: one that `crowsight models` lists, or a Darknet .cfg.", metavar="NAME"
    )
    minutes: float | None = setting(None, "Time for the whole command.", between=(0.01, _HUGE), metavar="M")
    epochs: int | None = setting(None, "Passes over the samples.", between=(1, _HUGE), metavar="N")
    megapixels: float | None = setting(None, "Pixels to train on.", between=(0.01, _HUGE), metavar="N")
    recipe: str | None = setting(None, "A paper's settings; flags override them.", choices=RECIPES)
    init: str | None = setting(None, "Start from this model, run folder or Darknet file.", metavar="MODEL")
    pretrained: bool = setting(True, "Start the backbone from published weights.")
    bands: str | None = setting(None, "The image bands to use, in order, such as 4,3,2.", metavar="LIST")
    seed: int = setting(0, "Seed of every random choice.", between=(0, 2**32 - 1), metavar="S")

    batch_size: int = setting(8, "Tiles in a batch, on each device.", between=(1, 65536), metavar="N")
    accumulate: int = setting(1, "Batches in an optimizer step.", between=(1, 4096), metavar="N")
    optimizer: str = setting("adamw", "The optimizer.", choices=("adamw", "adam", "sgd", "muon"))
    learning_rate: float = setting(1e-3, "The peak learning rate.", between=(0, _HUGE), metavar="F")
    weight_decay: float = setting(0.01, "Weight decay.", between=(0, 10), metavar="F")
    schedule: str = setting("linear", "How the learning rate falls.", choices=("linear", "plateau", "step", "constant"))
    average: bool = setting(True, "Validate and save a moving average of the weights.")
    patience: int | None = setting(
        None, "Stop after this many epochs without a lower validation loss.", between=(1, _HUGE), metavar="N"
    )
    min_epochs: int = setting(0, "Never stop early before this epoch.", between=(0, _HUGE), metavar="N")
    anchors: str = setting("fit", "Anchors of the YOLO models.", choices=("fit", "published", "study"))
    loss: str = setting("own", "The model's own loss, or for YOLO the YOLOv3 study's.", choices=("own", "study"))

    augment: str = setting(
        "auto",
        "`overhead` also turns images over; `auto` ends upright.",
        choices=("auto", "upright", "overhead", "study", "none"),
    )
    mosaic: bool = setting(False, "Compose each sample from four.")
    large_tiles: bool = setting(False, "Add larger tiles round objects that the usual ones cut.")
    hard_background: bool = setting(False, "Feed back the places where the model raises false alarms.")
    balance_classes: bool = setting(False, "Draw samples with rare classes more often.")

    device: str = setting("auto", "auto, cpu, cuda, cuda:N or mps.", metavar="DEVICE")
    mixed_precision: bool = setting(True, "Train in 16 bits where the device is faster so.")
    memory: float = setting(1.5, "Gigabytes of decoded frames that a process keeps.", between=(0, 1e4), metavar="GB")
    fast_path: bool = setting(True, "End by building and checking int8 and background skipping.")
    keep_every: int | None = setting(None, "Also keep the model of every Nth epoch.", between=(1, _HUGE), metavar="N")
    tensorboard: bool = setting(False, "Also log to TensorBoard.")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [f"--{name}" for name in BUDGETS if getattr(self, name) is not None]
        if len(given) > 1:
            raise CrowsightError(f"{' and '.join(given)} each set how long to train. Give one of them.")
        if self.letterbox and not self.max_side:
            raise CrowsightError("--letterbox needs --max-side, the side of its square.")

    @property
    def watches_validation_loss(self) -> bool:
        return self.schedule == "plateau" or self.patience is not None


def recipe_settings(recipe: str | None, model: str) -> dict[str, Any]:
    """A paper's settings for a model. docs/training.md says which are ours, where the paper is silent."""
    plain = {"optimizer": "adam", "average": False, "hard_background": False, "balance_classes": False}
    if recipe == "crow-paper":
        return plain | {
            "max_side": 1024,
            "tile_size": 512,
            "overlap": 0.25,
            "frame_scale": 1.0,
            "min_visibility": 0.0,
            "learning_rate": 1e-4,
            "weight_decay": 0.0,
            "schedule": "step" if "hourglass" in model else "plateau",
            "epochs": 140 if "hourglass" in model else 300,
            "min_epochs": 50,
            "patience": 10,
            "augment": "none",
            "mosaic": model.startswith("yolov4"),
            "anchors": "published",
        }
    if recipe == "yolov3-study":
        return plain | {
            "model": "yolov3",
            "strategy": "frames",
            "max_side": 416,
            "letterbox": True,
            "tile_size": 416,
            "batch_size": 32,
            "learning_rate": 1e-5,
            "weight_decay": 1e-4,
            "schedule": "constant",
            "epochs": 300,
            "augment": "study",
            "mosaic": False,
            "anchors": "study",
            "loss": "study",
        }
    return {}
