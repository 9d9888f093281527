"""A Darknet network as a Detector."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from crowsight.core.errors import check_choice
from crowsight.models.darknet.layers import BOX_VALUES, Architecture, Head
from crowsight.models.darknet.network import Network
from crowsight.models.detector import Blueprint, Detector, Targets
from crowsight.models.layers.anchors import Slots
from crowsight.models.layers.blocks import logit
from crowsight.models.layers.geometry import candidate_rows
from crowsight.models.yolo.anchors import choose_anchors
from crowsight.models.yolo.darknet_loss import darknet_loss
from crowsight.models.yolo.scale import OBJECTNESS, Scale
from crowsight.models.yolo.study import count_slots, study_loss


class Yolo(Detector):
    """Options: `anchors` is fit, published or study; `loss` is own or study."""

    nms_iou = 0.45
    training_defaults: ClassVar[Mapping[str, Any]] = {"optimizer": "adamw", "learning_rate": 1e-3, "weight_decay": 0.05}

    def __init__(self, architecture: Architecture, blueprint: Blueprint) -> None:
        super().__init__()
        loss = blueprint.options.get("loss", "own")
        check_choice("loss", loss, ("own", "study"))
        self._follows_study = loss == "study"

        self.architecture = replace(architecture, bands=blueprint.bands, classes=blueprint.classes)
        nodes = self.architecture.nodes()
        self.network = Network(nodes)
        heads = [node.layer for node in nodes if isinstance(node.layer, Head)]
        self.strides = tuple(int(nodes[index].stride) for index in self.network.outputs)
        self.size_divisor = int(max(node.stride for node in nodes))
        anchors = choose_anchors(blueprint, [head.anchors for head in heads], self.strides)
        self.scales: Any = nn.ModuleList(
            Scale(*parts, blueprint.classes) for parts in zip(heads, anchors, self.strides, strict=True)
        )
        self._options = {"anchors": [[list(anchor) for anchor in own] for own in anchors], "loss": loss}
        if "cfg" in blueprint.options:
            self._options["cfg"] = blueprint.options["cfg"]

        # Nearly every slot is background. Starting there spares the first steps a huge gradient.
        priors = torch.tensor([0, 0, 0, 0, logit(0.005), *[logit(1 / (blueprint.classes + 1))] * blueprint.classes])
        for index, own in zip(self.network.outputs, anchors, strict=True):
            nn.init.normal_(self.network.get_parameter(f"layers.{index}.conv.weight"), std=0.01)
            self.network.get_parameter(f"layers.{index}.conv.bias").data.copy_(priors.repeat(len(own)))

    def options(self) -> dict[str, Any]:
        return self._options

    def class_rows(self) -> dict[str, Tensor]:
        rows = torch.tensor([-1] * BOX_VALUES + list(range(self.architecture.classes)))
        return {
            f"network.layers.{index}.conv.{name}": rows.repeat(len(scale.anchors))
            for index, scale in zip(self.network.outputs, self.scales, strict=True)
            for name in ("weight", "bias")
        }

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.network(images)

    def loss(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        if self._follows_study:
            return study_loss(self.scales, self._by_anchor(outputs), targets)
        return darknet_loss(self.scales, self._by_anchor(outputs), targets, max(self.architecture.input_size))

    def slot_counts(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        return count_slots(self.scales, self._by_anchor(outputs), targets)

    def decode(self, outputs: Sequence[Tensor], min_score: Tensor) -> Tensor:
        rows = []
        for scale, values in zip(self.scales, self._by_anchor(outputs), strict=True):
            # No score exceeds its objectness, so the classes of most slots need no look.
            likely = values[..., OBJECTNESS].float().sigmoid() >= min_score
            slots, picked = Slots.where(likely), values[likely].float()
            class_logits, labels = picked[:, BOX_VALUES:].max(1)
            scores = picked[:, OBJECTNESS].sigmoid()
            if not self._follows_study:
                scores = scores * class_logits.sigmoid()
            centres, sides = scale.boxes(picked, slots.cells, scale.anchors[slots.anchor].float())
            rows.append(candidate_rows(centres, sides, scores, labels, slots.image))
        found = torch.cat(rows)
        return found[found[:, 4] >= min_score]

    def _by_anchor(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        return [scale(raw) for scale, raw in zip(self.scales, outputs, strict=True)]
