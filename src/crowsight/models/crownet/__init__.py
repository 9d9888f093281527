"""CrowNet, our own detector for small objects, in three sizes."""

from crowsight.models.crownet.detector import CrowNet
from crowsight.models.crownet.network import Shape
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import register


@register("crownet-s")
def crownet_s(blueprint: Blueprint) -> Detector:
    return CrowNet(blueprint, Shape(widths=(16, 32, 64, 64, 96), depths=(0, 1, 2, 2, 1)))


@register("crownet-m")
def crownet_m(blueprint: Blueprint) -> Detector:
    return CrowNet(blueprint, Shape(widths=(16, 48, 96, 128, 160), depths=(0, 1, 2, 2, 1), shortcuts=True))


@register("crownet-l")
def crownet_l(blueprint: Blueprint) -> Detector:
    return CrowNet(
        blueprint, Shape(widths=(32, 64, 128, 192, 256), depths=(0, 2, 4, 4, 2), neck_depth=2, shortcuts=True)
    )
