"""Detectors from Darknet's files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from timm.models import adapt_input_conv

from crowsight.core.card import Bands, ModelCard, Resize
from crowsight.core.darknet_files import files_beside, find_cfg
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.models.darknet.cfg import asks_for_letterbox, parse_cfg
from crowsight.models.darknet.weights import fitting_sizes, read_weights
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.yolo.detector import Yolo


def load_darknet(weights: Path, whole: bool = True) -> tuple[Detector, ModelCard]:
    """The detector of a `.weights` file and the `.cfg` beside it. Unless `whole`, the file may be only a backbone."""
    if not weights.is_file():
        raise CrowsightError(f"There is no file {weights}. Check the path.")
    cfg = find_cfg(weights)
    if cfg is None:
        raise CrowsightError(f"{weights} needs its network beside it, as {weights.stem}.cfg. Put that file there.")
    text = _read_text(cfg)
    architecture = parse_cfg(text, str(cfg))
    tensors = read_weights(weights, architecture.nodes(), str(cfg), whole)
    detector = Yolo(architecture, Blueprint(architecture.classes, architecture.bands, options={"cfg": text}))
    detector.network.load_state_dict(tensors, strict=False)
    detector.pretrained = True

    size = architecture.input_size
    card = ModelCard(
        architecture="darknet",
        options=detector.options(),
        names=_class_names(cfg, architecture.classes),
        bands=Bands(tuple(range(1, architecture.bands + 1)), count=architecture.bands),
        resize=Resize(max(size), letterbox=True) if asks_for_letterbox(text, str(cfg)) else Resize(stretch=size),
    )
    return detector.eval(), card


def load_darknet_into(detector: Detector, weights: Path) -> None:
    """Fill the first convolutions of a YOLO detector from a file that has no `.cfg`, such as a backbone."""
    if not isinstance(detector, Yolo):
        raise CrowsightError(f"{weights} holds Darknet weights, which fit only YOLO. Name its network with --model.")
    architecture = detector.architecture
    if weights.stat().st_size not in fitting_sizes(weights, architecture.nodes()):
        architecture = replace(architecture, bands=3, classes=80)  # what published files were trained on
    tensors = read_weights(weights, architecture.nodes(), "the chosen model", whole=False)
    if architecture.bands != detector.architecture.bands:
        first = next(name for name in tensors if name.endswith("conv.weight"))
        tensors[first] = adapt_input_conv(detector.architecture.bands, tensors[first])
    # Without a cfg or names, nothing says which anchors and classes the outputs stood for.
    outputs = tuple(f"layers.{index}." for index in detector.network.outputs)
    detector.network.load_state_dict({k: v for k, v in tensors.items() if not k.startswith(outputs)}, strict=False)
    detector.pretrained = True


def cfg_options(cfg: Path) -> dict[str, Any]:
    """The `Blueprint.options` with which the architecture `darknet` builds the network of a `.cfg` file."""
    text = _read_text(cfg)
    parse_cfg(text, str(cfg))  # so that a fault is reported under the file's name
    return {"cfg": text}


def _class_names(cfg: Path, classes: int) -> tuple[str, ...]:
    """From the `.names` file that is named like the cfg, or else the one beside it with that many classes."""
    beside = files_beside(cfg, ".names")
    if not beside:
        log.warning("There is no .names file beside %s, so its classes are numbered from 0.", cfg)
        return tuple(map(str, range(classes)))
    lists = {
        path: tuple(filter(None, map(str.strip, _read_text(path).splitlines())))
        for path in [path for path in beside if path.stem.lower() == cfg.stem.lower()] or beside
    }
    fitting = {names for names in lists.values() if len(names) == classes}
    if len(fitting) != 1:
        found = ", ".join(f"{path.name} has {len(names)} names" for path, names in lists.items())
        raise CrowsightError(
            f"{cfg} has {classes} classes, and beside it {found}. Put its classes, one a line, in {cfg.stem}.names."
        )
    return fitting.pop()


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CrowsightError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
