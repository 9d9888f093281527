"""The two EfficientDets that CroW trains."""

from crowsight.models.detector import Blueprint, Detector
from crowsight.models.efficientdet.detector import EfficientDet
from crowsight.models.registry import register


@register("efficientdet-d0")
def d0(blueprint: Blueprint) -> Detector:
    return EfficientDet("efficientnet_b0.ra_in1k", blueprint, width=64, repeats=3, head_depth=3)


@register("efficientdet-d4")
def d4(blueprint: Blueprint) -> Detector:
    return EfficientDet("efficientnet_b4.ra2_in1k", blueprint, width=224, repeats=7, head_depth=4)
