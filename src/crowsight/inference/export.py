"""One ONNX file from an image to its boxes, which Crowsight can also open again."""

from pathlib import Path

import msgspec
import onnx
from google.protobuf.message import DecodeError

from crowsight.core.card import ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.files import check_free, write_file
from crowsight.core.model_file import decode_record, find_model_file, rebuilding
from crowsight.inference.fast_path import FastPath
from crowsight.inference.settings import InferenceSettings, score_threshold
from crowsight.inference.stored import StoredGraph, is_export, read_detector, read_graph
from crowsight.inference.wrapper import NETWORK, wrapper_model


def export_model(
    model: str | Path,
    out: str | Path,
    *,
    precision: str = "auto",
    max_side: int | None = None,
    min_score: float | None = None,
    overwrite: bool = False,
) -> str:
    """Write a model as ONNX, and return its precision: for `auto`, int8 if training found it exact, else float."""
    InferenceSettings(precision=precision, max_side=max_side)  # Refuses values out of range.
    path, out = find_model_file(Path(model)), Path(out)
    if not is_export(out):
        raise CrowsightError(f"--out is {out}; an exported model's name must end in .onnx.")
    check_free(out, overwrite, [path])
    stored = read_graph(path, precision) or _traced(path)
    rule, threshold = stored.card.resize.with_max_side(max_side), score_threshold(stored.card, min_score)
    card = msgspec.structs.replace(stored.card, resize=rule, score_threshold=threshold)
    precision = "int8" if stored.int8 else "float"

    try:
        network = onnx.load_from_string(stored.graph)
    except DecodeError as error:
        raise CrowsightError(f"{path} is damaged: its network is not valid ONNX.") from error
    onnx.compose.add_prefix(network, NETWORK, inplace=True)
    whole = wrapper_model(card, stored.fast_path.traits, network)
    records = {"names": card.names, "crowsight": card, "fast_path": stored.fast_path}
    metadata = {name: msgspec.json.encode(record).decode() for name, record in records.items()}
    onnx.helper.set_model_props(whole, metadata | {"precision": precision})
    write_file(out, whole.SerializeToString())
    return precision


def read_export(path: Path) -> StoredGraph:
    """Take the bare network out again, so that an export skips, tiles and batches like its run folder."""
    try:
        model = onnx.load_from_string(path.read_bytes())
    except DecodeError as error:
        raise CrowsightError(f"{path} is not an ONNX file, or is damaged.") from error
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if not {"crowsight", "fast_path", "precision"} <= metadata.keys():
        raise CrowsightError(f"{path} has no Crowsight metadata. Give a file that `crowsight export` wrote.")
    card = decode_record(metadata["crowsight"], ModelCard, path)
    fast_path = decode_record(metadata["fast_path"], FastPath, path)
    with rebuilding(path):
        ends = {value.name.removeprefix(NETWORK): value for value in model.graph.value_info}
        if not {"images", "min_score", "rows"} <= ends.keys():
            raise CrowsightError(f"{path} was changed after `crowsight export` wrote it. Export the model again.")
        graph = onnx.helper.make_graph(
            [node for node in model.graph.node if node.name.startswith(NETWORK)],
            "network",
            [ends["images"], ends["min_score"]],
            [ends["rows"]],
            [weights for weights in model.graph.initializer if weights.name.startswith(NETWORK)],
        )
    model.graph.CopyFrom(graph)
    return StoredGraph(card, fast_path, model.SerializeToString(), metadata["precision"] == "int8")


def _traced(path: Path) -> StoredGraph:
    detector, card = read_detector(path)
    from crowsight.inference.trace import ExportError, trace_detector

    try:
        return trace_detector(detector, card)
    except ExportError as error:
        raise CrowsightError(
            f"{path} ({card.architecture}) does not export to ONNX: {error}. `crowsight predict` runs it in PyTorch."
        ) from error
