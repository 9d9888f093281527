"""effdet and pytorchyolo, with the networks of our detectors."""

import sys
from collections.abc import Callable
from types import ModuleType

import torch
from timing import DATA
from torch import Tensor, nn

from crowsight.models.detector import Targets


@torch.no_grad()
def settle(network: nn.Module, images: Tensor) -> nn.Module:
    """Give a random network the statistics of these images, so that its signal neither dies nor explodes."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1
            norm.weight.uniform_(0.3, 0.7)
            norm.bias.normal_(0, 0.2)
    network.train()(images)
    return network.eval()


def effdet_network(name: str, classes: int, size: tuple[int, int]) -> nn.Module:
    import effdet

    config = effdet.get_efficientdet_config(name.replace("-", "_"))
    config.update(num_classes=classes, image_size=size, pad_type="", redundant_bias=False, backbone_args={})
    return effdet.EfficientDet(config, pretrained_backbone=False)


class Effdet:
    name = "effdet"

    def __init__(self, model: str, size: tuple[int, int]) -> None:
        import effdet

        self.network = effdet_network(model, 80, size)
        self._trainer, self.predict = effdet.DetBenchTrain(self.network), effdet.DetBenchPredict(self.network)

    def loss_for(self, targets: Targets) -> Callable[[Tensor], Tensor]:
        batch = len(targets.unlabelled)
        labels = {"bbox": targets.boxes[:, [1, 0, 3, 2]].view(batch, -1, 4), "cls": targets.labels.view(batch, -1) + 1}
        return lambda images: self._trainer(images, labels)["loss"]


class PytorchYolo:
    name = "pytorchyolo"

    def __init__(self, model: str, size: tuple[int, int]) -> None:
        # It imports imgaug, which does not run on NumPy 2, only to seed it.
        sys.modules.setdefault("imgaug", ModuleType("imgaug"))
        from pytorchyolo.models import Darknet

        self.network, self._size = Darknet(str(DATA / "darknet" / f"{model}.cfg")), size
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.constant_(layer.bias, -5)  # like ours, it then finds little, and NMS has little to do

    def predict(self, images: Tensor) -> object:
        from pytorchyolo.utils.utils import non_max_suppression

        return non_max_suppression(self.network(images).float())

    def loss_for(self, targets: Targets) -> Callable[[Tensor], Tensor]:
        from pytorchyolo.utils.loss import compute_loss

        starts, ends = (targets.boxes / torch.tensor(self._size[::-1] * 2)).chunk(2, 1)
        rows = torch.cat([targets.images[:, None], targets.labels[:, None], (starts + ends) / 2, ends - starts], 1)
        return lambda images: compute_loss([raw.float() for raw in self.network(images)], rows, self.network)[0]
