"""The four CenterNets that CroW trains."""

from crowsight.models.centernet.bodies import DeformableResNet, StackedHourglass
from crowsight.models.centernet.detector import CenterNet
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import register


@register("centernet-resnet18")
def resnet18(blueprint: Blueprint) -> Detector:
    return CenterNet(DeformableResNet("resnet18.a1_in1k", blueprint), blueprint.classes)


@register("centernet-resnet50")
def resnet50(blueprint: Blueprint) -> Detector:
    return CenterNet(DeformableResNet("resnet50.a1_in1k", blueprint), blueprint.classes)


@register("centernet-resnet101")
def resnet101(blueprint: Blueprint) -> Detector:
    return CenterNet(DeformableResNet("resnet101.a1h_in1k", blueprint), blueprint.classes)


@register("centernet-hourglass104")
def hourglass104(blueprint: Blueprint) -> Detector:
    return CenterNet(StackedHourglass(blueprint.bands), blueprint.classes)
