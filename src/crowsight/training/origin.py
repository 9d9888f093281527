"""Where a run's detector comes from: a name or a Darknet `.cfg`, and the weights of `--init`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from crowsight.core.darknet_files import find_cfg, is_darknet
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.models.darknet.load import cfg_options, load_darknet, load_darknet_into
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import build
from crowsight.models.store import load_detector
from crowsight.training.choose import with_recipe
from crowsight.training.settings import TrainSettings
from crowsight.training.transfer import transfer


class Origin:
    """`name` is the architecture: that of `--init`, else of `--model`, else the recipe's or the default."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        model = with_recipe(flags, None).get("model")
        self.name: str = model or TrainSettings.model
        self._source: Detector | None = None
        self._darknet_layers: Path | None = None
        self._options: dict[str, object] = {}
        if self.name.lower().endswith(".cfg"):
            self.name, self._options = "darknet", cfg_options(Path(self.name))
        if flags.get("init") is None:
            return
        path = Path(flags["init"])
        if is_darknet(path) and not find_cfg(path) and model:
            self._darknet_layers = path
            return
        self._source, self._card = load_darknet(path, whole=False) if is_darknet(path) else load_detector(path)
        if "model" in flags and self.name != self._card.architecture and not is_darknet(path):
            raise CrowsightError(
                f"--model is {model}, but {path} holds a {self._card.architecture}. Leave --model out."
            )
        self.name = self._card.architecture

    def start(self, blueprint: Blueprint, names: Sequence[str]) -> Detector:
        """The detector with its first weights. Options that the blueprint sets win over those of `--init`."""
        inherited = self._source.options() if self._source else {}
        pretrained = blueprint.pretrained and not (self._source or self._darknet_layers)
        options = {**inherited, **blueprint.options, **self._options}
        detector = build(self.name, replace(blueprint, pretrained=pretrained, options=options))
        if self._source:
            shared = transfer(self._source, self._card.names, detector, names)
            log.info("Fine-tuning %s, which knows %d of the %d classes.", self.name, len(shared), len(names))
        elif self._darknet_layers:
            load_darknet_into(detector, self._darknet_layers)
        elif pretrained and not detector.pretrained:
            log.info("%s starts from scratch: there are no pretrained weights for it.", self.name)
        return detector
