"""Raw outputs of our YOLOs against OpenCV 4's Darknet reader, and of our EfficientDets against effdet.

OpenCV 5 reads no Darknet files, so the oracle has its own environment:

    python -m venv .venv-opencv4 && .venv-opencv4/bin/pip install "opencv-python-headless<5"
    python benchmarks/model_oracles.py .venv-opencv4/bin/python
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers  # noqa: F401
import torch
from peers.detectors import effdet_network, settle
from timing import DATA, print_table

from crowsight.models.darknet.load import load_darknet
from crowsight.models.darknet.network import Network
from crowsight.models.darknet.weights import layout
from crowsight.models.detector import Blueprint
from crowsight.models.registry import build

TOLERANCE = 2e-3
OPENCV = """
import sys, cv2, numpy as np
folder, *layers = sys.argv[1:]
net = cv2.dnn.readNetFromDarknet(f"{folder}/net.cfg", f"{folder}/net.weights")
net.enableWinograd(False)
net.setInput(np.load(f"{folder}/input.npy"))
np.savez(f"{folder}/outputs.npz", *net.forward(layers))
"""


def difference(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> float:
    """The largest difference, relative to the spread of the values."""
    return max(float((a - b).abs().max() / b.std()) for a, b in zip(ours, theirs, strict=True))


def write_weights(path: Path, network: Network, extra_variance: float) -> None:
    state = network.state_dict()
    keys = [key for convolution in layout(network.nodes) for key in convolution]
    values = torch.cat([state[key].flatten() + extra_variance * key.endswith("running_var") for key in keys])
    path.write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + values.numpy().tobytes())


def against_opencv(name: str, python: str) -> tuple[float, float]:
    """Writes a named model's random weights as a Darknet file, which both read with the published cfg."""
    images = 255 * torch.rand(1, 3, 160, 224)
    named = settle(build(name, Blueprint(80)), images)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "net.cfg").write_bytes((DATA / "darknet" / f"{name}.cfg").read_bytes())
        (folder / "net.names").write_bytes((DATA / "darknet" / "coco.names").read_bytes())
        write_weights(folder / "net.weights", named.network, extra_variance=0)
        loaded, _ = load_darknet(folder / "net.weights")
        # OpenCV normalises with an epsilon of 1e-6, where Darknet and we have 1e-5. Its file makes up the difference.
        write_weights(folder / "net.weights", named.network, extra_variance=9e-6)
        np.save(folder / "input.npy", images.numpy() / 255)
        outputs = named.network.outputs
        layers = [f"conv_{index}" for index in outputs] + [f"yolo_{index + 1}" for index in outputs]
        subprocess.run([python, "-c", OPENCV, scratch, *layers], check=True)
        theirs = [torch.from_numpy(array) for array in np.load(folder / "outputs.npz").values()]

    maps = loaded(images)
    assert all(map(torch.equal, maps, named(images)))
    centres, sides = (torch.cat(theirs[len(outputs) :])[:, :4] * torch.tensor([224, 160] * 2)).chunk(2, 1)
    boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1)
    return difference(maps, theirs[: len(outputs)]), difference([loaded.decode(maps, torch.zeros(()))[:, :4]], [boxes])


def against_effdet(name: str) -> float:
    images = 255 * torch.rand(2, 3, 256, 384)
    ours = build(name, Blueprint(80))
    for key, parameter in ours.named_parameters():
        if key.endswith("shares"):
            parameter.uniform_(0.2, 2)
    settle(ours, images)
    theirs = effdet_network(name, 80, (256, 384)).eval()
    # Both declare their tensors in the same order, under other names.
    weights = [tensor for key, tensor in ours.state_dict().items() if key not in ("backbone.mean", "backbone.std")]
    theirs.load_state_dict(dict(zip(theirs.state_dict(), weights, strict=True)))
    classes, boxes = theirs((images - ours.backbone.mean) / ours.backbone.std)
    return difference(ours(images), classes + boxes)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    yolos = ("yolov3", "yolov3-tiny", "yolov4", "yolov4-tiny")
    rows = [(name, "OpenCV 4", *against_opencv(name, sys.argv[1])) for name in yolos]
    rows += [(name, "effdet", against_effdet(name), "") for name in ("efficientdet-d0", "efficientdet-d4")]
    print_table(("model", "oracle", "raw maps", "decoded boxes"), rows)
    sys.exit(not all(value < TOLERANCE for row in rows for value in row[2:] if value != ""))
