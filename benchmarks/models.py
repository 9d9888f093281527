"""The papers' detectors at 80 classes, with random weights.

python benchmarks/models.py train [NAME...]      a training step, against effdet and pytorchyolo
python benchmarks/models.py predict [NAME...]    prediction, against the same
python benchmarks/models.py table [NAME...]      parameters, milliseconds a frame and peak memory on the CPU
python benchmarks/models.py gpu [NAME...]        the same on a GPU
"""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import peers  # noqa: F401
import torch
from peers.detectors import Effdet, PytorchYolo, settle
from timing import print_table, seconds
from torch import Tensor, nn

from crowsight.core.card import ModelCard
from crowsight.inference.fast_path import FLOAT_GRAPH, INT8_GRAPH, RECORD
from crowsight.inference.load import live_model
from crowsight.models.detector import MASK_STRIDE, Blueprint, Detector, Targets
from crowsight.models.registry import build, count_parameters, model_names
from crowsight.models.store import save_detector
from crowsight.models.yolo.darknet_loss import assign

WITH_PEERS = ("yolov3-tiny", "yolov3", "yolov4", "efficientdet-d0", "efficientdet-d4")
BATCH, TILE, OBJECTS = 2, 512, 1000
FRAME = np.random.default_rng(0).integers(0, 256, (576, 1024, 3), np.uint8)  # 16:9 at CroW's longest side
SQUARE = np.ascontiguousarray(FRAME[:TILE, :TILE])
# A process of its own, without torch, so that its peak memory is that of a user's prediction.
MEASURE = """
import sys, numpy, crowsight
from timing import seconds
model = crowsight.load_model(sys.argv[1], precision=sys.argv[2], device="cpu")
frame = numpy.load(sys.argv[3])
print(1000 * seconds(lambda: model.predict(frame)), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def untrained(name: str, frame: np.ndarray) -> tuple[Detector, ModelCard]:
    detector = build(name, Blueprint(80))
    height, width = (side - side % detector.size_divisor for side in frame.shape[:2])
    settle(detector, torch.tensor(frame[None, :height, :width]).permute(0, 3, 1, 2).float())
    names = tuple(map(str, range(80)))
    return detector, ModelCard(architecture=name, options=detector.options(), names=names, score_threshold=0.5)


def peer_of(name: str) -> Effdet | PytorchYolo:
    return (PytorchYolo if name.startswith("yolo") else Effdet)(name, (TILE, TILE))


def channels_last(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)


def training_step(network: nn.Module, loss: Callable[[Tensor], Tensor], images: Tensor) -> Callable[[], None]:
    """Channels last, bfloat16 and a fused optimizer, as our loop has them, for the peers too."""
    channels_last(network.train())
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)

    def step() -> None:
        loss(images.contiguous(memory_format=torch.channels_last)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def train(name: str) -> dict[str, object]:
    sides = 8 * 8 ** torch.rand(OBJECTS, 2)
    starts = (TILE - sides) * torch.rand(OBJECTS, 2)
    unlabelled = torch.zeros(BATCH, TILE // MASK_STRIDE, TILE // MASK_STRIDE, dtype=torch.bool)
    owners = torch.arange(OBJECTS) * BATCH // OBJECTS
    targets = Targets(torch.cat([starts, starts + sides], 1), torch.randint(80, (OBJECTS,)), owners, unlabelled)
    images, half = torch.rand(BATCH, 3, TILE, TILE), torch.autocast("cpu", torch.bfloat16)
    ours, peer = build(name, Blueprint(80)), peer_of(name)
    steps = (
        training_step(ours, lambda batch: sum(ours.loss(half(ours)(batch), targets).values()), 255 * images),
        training_step(peer.network, half(peer.loss_for(targets)), images),
    )
    # In turns, so that a change in the machine's speed falls on both.
    turns = [[seconds(step, 1, warm_up=turn == 0) for step in steps] for turn in range(5)]
    our_time, peer_time = map(statistics.median, zip(*turns, strict=True))

    with torch.no_grad():
        maps = half(ours)(255 * images)
    if name.startswith("yolo"):
        assigning = seconds(
            lambda: assign(ours.scales, [s(m) for s, m in zip(ours.scales, maps, strict=True)], targets)
        )
    else:
        assigning = seconds(lambda: ours.assign(maps, targets))
    return {
        "peer": peer.name,
        "peer, ms": round(1000 * peer_time),
        "ours, ms": round(1000 * our_time),
        "speed-up": f"{peer_time / our_time:.2f}",
        "assignment": f"{assigning / our_time:.1%}",
    }


def fast_path(name: str, frame: np.ndarray) -> dict[str, tuple[int, int]]:
    """Milliseconds and peak megabytes, from pixels to boxes, in each precision."""
    from crowsight.inference.quantize import quantize
    from crowsight.inference.trace import trace_detector

    detector, card = untrained(name, frame)
    traced = trace_detector(detector, card)
    int8 = quantize(traced.graph, [(frame[None, :128, :128].copy(), np.ones((), np.float32))])
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        model, pixels = Path(scratch, "model.safetensors"), Path(scratch, "frame.npy")
        graphs = {RECORD: msgspec.json.encode(traced.fast_path), FLOAT_GRAPH: traced.graph, INT8_GRAPH: int8}
        save_detector(model, detector, card, graphs)
        np.save(pixels, frame)
        for precision in ("float", "int8"):
            command = [sys.executable, "-c", MEASURE, model, precision, pixels]
            milliseconds, kilobytes = subprocess.check_output(command, cwd=Path(__file__).parent).split()
            results[precision] = round(float(milliseconds)), int(kilobytes) // 1024
    return results


@torch.no_grad()
def predict(name: str) -> dict[str, object]:
    peer = peer_of(name)
    images = torch.from_numpy(SQUARE)[None].permute(0, 3, 1, 2) / 255
    settle(peer.network, images)
    plain = seconds(lambda: peer.predict(images.contiguous()))
    channels_last(peer.network)
    with torch.autocast("cpu", torch.bfloat16):
        tuned = seconds(lambda: peer.predict(images))
    times = {"peer as shipped": 1000 * plain, "peer, channels last and bfloat16": 1000 * tuned}
    times |= {f"ours, {precision}": time for precision, (time, _) in fast_path(name, SQUARE).items()}
    return {"peer": peer.name} | {f"{title}, ms": round(time) for title, time in times.items()}


def table(name: str) -> dict[str, object]:
    row: dict[str, object] = {"parameters": f"{count_parameters(name, 80):,}"}
    for precision, (milliseconds, megabytes) in fast_path(name, FRAME).items():
        row |= {f"{precision}, ms": milliseconds, f"{precision}, MB": megabytes}
    return row


def gpu(name: str) -> dict[str, object]:
    with torch.device("cuda"):
        detector, card = untrained(name, FRAME)
    model = live_model(detector, card, torch.device("cuda"))
    model.predict(FRAME)
    torch.cuda.reset_peak_memory_stats()
    milliseconds = 1000 * seconds(lambda: model.predict(FRAME), repeats=9)
    return {"ms": f"{milliseconds:.1f}", "peak MB": torch.cuda.max_memory_allocated() >> 20}


if __name__ == "__main__":
    torch.manual_seed(0)
    measure = {work.__name__: work for work in (train, predict, table, gpu)}[sys.argv[1]]
    rows = [
        {"model": name} | measure(name)
        for name in sys.argv[2:] or (WITH_PEERS if measure in (train, predict) else model_names())
    ]
    print_table(list(rows[0]), [list(row.values()) for row in rows])
