"""Where a run's detector comes from: a name or a user's function, and the weights of `--init`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crowsight.core.darknet_files import find_cfg, is_darknet
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import find_model_file, read_card
from crowsight.core.progress import log
from crowsight.models.darknet.load import cfg_options, load_darknet, load_darknet_into
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import Builder, build
from crowsight.models.store import load_weights
from crowsight.training.transfer import transfer


class Origin:
    def __init__(self, name: str | None, builder: Builder | None = None, init: str | None = None) -> None:
        self.name, self._builder = name, builder
        self._source: Detector | None = None
        self._darknet_layers: Path | None = None
        self._options: dict[str, object] = {}
        if name and name.lower().endswith(".cfg"):
            self.name, self._options = "darknet", cfg_options(Path(name))
        if init is None:
            return
        path = Path(init)
        if is_darknet(path) and not find_cfg(path) and name:
            self._darknet_layers = path
        elif is_darknet(path):
            self._source, self._card = load_darknet(path, whole=False)
            self.name = self._card.architecture
        else:
            self._card = card = read_card(path)
            if self.name not in (None, card.architecture):
                raise CrowsightError(f"--model is {name}, but {path} holds a {card.architecture}. Leave --model out.")
            self.name = card.architecture
            self._source = self.build(Blueprint(len(card.names), len(card.bands.order), options=card.options))
            load_weights(self._source, find_model_file(path))

    def build(self, blueprint: Blueprint) -> Detector:
        blueprint = replace(blueprint, options={**blueprint.options, **self._options})
        detector = self._builder(blueprint) if self._builder else build(self.name or "", blueprint)
        if not isinstance(detector, Detector):
            raise CrowsightError(f"{self.name} must return a Detector, but returned a {type(detector).__name__}.")
        return detector

    def start(self, blueprint: Blueprint, names: Sequence[str]) -> Detector:
        """The detector with its first weights."""
        if self._source:
            detector = self.build(replace(blueprint, pretrained=False, options=self._source.options()))
            shared = transfer(self._source, self._card.names, detector, names)
            log.info("Fine-tuning %s, which knows %d of the %d classes.", self.name, len(shared), len(names))
        elif self._darknet_layers:
            detector = self.build(replace(blueprint, pretrained=False))
            load_darknet_into(detector, self._darknet_layers)
        else:
            detector = self.build(blueprint)
            if blueprint.pretrained and not detector.pretrained:
                log.info("%s starts from scratch: there are no pretrained weights for it.", self.name)
        return detector
