"""The graph in a model file or an export, or one made on the spot for a model that came without."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crowsight.core.card import ModelCard
from crowsight.core.darknet_files import is_darknet
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import decode_record, read_attachment, read_card
from crowsight.core.progress import log
from crowsight.inference.device import require_torch
from crowsight.inference.fast_path import FLOAT_GRAPH, INT8_GRAPH, RECORD, FastPath

if TYPE_CHECKING:
    from crowsight.models.detector import Detector


class StoredGraph(NamedTuple):
    card: ModelCard
    fast_path: FastPath
    graph: bytes
    int8: bool


def is_export(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def read_graph(path: Path, precision: str, prefer_int8: bool = True) -> StoredGraph | None:
    """The graph of this precision that a file holds, if it holds any. Needs no torch."""
    if is_export(path):
        from crowsight.inference.export import read_export

        stored = read_export(path)
        if precision == ("float" if stored.int8 else "int8"):
            raise CrowsightError(
                f"{path} was not exported in {precision}. Export it again with --precision {precision}."
            )
        return stored
    record = None if is_darknet(path) else read_attachment(path, RECORD)
    fast_path = decode_record(record, FastPath, path) if record else None
    is_exact = fast_path is not None and fast_path.int8_is_exact
    int8 = precision == "int8" or (precision == "auto" and prefer_int8 and is_exact)
    graph = read_attachment(path, INT8_GRAPH if int8 else FLOAT_GRAPH) if fast_path else None
    if int8 and not graph:
        raise CrowsightError(
            f"{path} has no int8 form, which only a finished training run makes. Use --precision auto."
        )
    if not (fast_path and graph):
        return None
    if int8 and not is_exact:
        log.warning("Training did not find this model's int8 form as accurate as float. %s", " ".join(fast_path.notes))
    return StoredGraph(read_card(path), fast_path, graph, int8)


def read_detector(path: Path) -> tuple["Detector", ModelCard]:
    """The PyTorch network of a model file or of Darknet weights."""
    require_torch(f"{path} holds no exported network for this device, so running it")
    if is_darknet(path):
        from crowsight.models.darknet.load import load_darknet

        return load_darknet(path)
    from crowsight.models.store import load_detector

    return load_detector(path)
