"""A prediction job: from sources to files, in flat memory, and resumable at any moment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from crowsight.api.job_outputs import Outputs
from crowsight.api.job_search import Search
from crowsight.core.boxes import Boxes
from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import find_model_file
from crowsight.core.progress import log
from crowsight.formats.results.classes import category_ids_for
from crowsight.inference.jobs.journal import Journal, file_version, journal_path, open_journal
from crowsight.inference.jobs.settings import RasterSettings, choose_threshold, parse_shard
from crowsight.inference.jobs.sources import Input, list_sources
from crowsight.inference.jobs.stream import Predictor
from crowsight.inference.load import load_model
from crowsight.reports.pictures import Pictures
from crowsight.reports.summary import write_summary


@dataclass(frozen=True)
class JobSettings:
    min_score: float | None = None
    recall: float | None = None
    split: str | None = None
    shard: str | None = None
    inference: Mapping[str, Any] = field(default_factory=dict)
    rasters: RasterSettings = field(default_factory=RasterSettings)


@dataclass
class Tally:
    images: int = 0
    with_objects: int = 0
    objects: int = 0
    failed: int = 0


def run_job(model_path: Path, sources: Sequence[str], outputs: Outputs, settings: JobSettings) -> Tally:
    """Search every source and write the outputs. Called again after a kill, it goes on where it stopped."""
    shard, shards = parse_shard(settings.shard)
    model_file, area = find_model_file(model_path), Path(settings.rasters.area) if settings.rasters.area else None
    everything, dataset = list_sources(sources, settings.split)
    everything = _inside(everything, area) if area else everything
    # Images without an id of their own are numbered through all shards, after the dataset's.
    first_id = 1 + max((each.id for each in everything if isinstance(each.id, int)), default=0)
    inputs, new_ids = everything[shard::shards], count(first_id + shard, shards)
    if outputs.is_map and not inputs:
        raise CrowsightError(f"Shard {settings.shard} of {len(everything)} raster(s) is empty. Use fewer shards.")
    labels = {dataset.source, *(frame.label_file for frame in dataset.frames)} if dataset else ()
    outputs.check(inputs, [model_file, area, *labels])

    model = load_model(model_path, **settings.inference)
    threshold = choose_threshold(model.card, settings.min_score, settings.recall)
    category_ids = _category_ids(model.card, dataset)
    log.info("Searching %s file(s) with %s, for scores from %.3g.", f"{len(inputs):,}", model.description, threshold)
    files = [file_version(path.resolve()) for path in (model_file, area) if path]
    job = [files, model.settings, threshold, settings.rasters, outputs.draw and str(outputs.draw.resolve())]
    with open_journal(outputs.out, job, model.names, inputs, outputs.overwrite) as journal:
        pictures = Pictures(outputs.draw) if outputs.draw else None
        if pictures:
            pictures.prepare(inputs, outputs.overwrite or journal.is_resumed)
        Search(Predictor(model, threshold, settings.rasters, outputs.is_map), inputs, journal, pictures).run()
        tally = _tally(journal)
        if tally.images or not tally.failed:
            results = _results(journal, inputs, new_ids)
            outputs.write(results, model.names, category_ids, inputs)
        if outputs.summary:
            write_summary(outputs.summary, (prediction for _, prediction in journal.results()), model.names)
    if not (tally.failed and tally.images):  # Otherwise it stays, so that only the failed files need another try.
        journal_path(outputs.out).unlink(missing_ok=True)
    return tally


def _inside(inputs: list[Input], path: Path) -> list[Input]:
    from crowsight.formats.gis.area import Area

    area = Area(path)
    inside = [each for each in inputs if area.meets_raster(each.path)]
    if not inside:
        raise CrowsightError(f"No raster lies in the area {path}. Check its coordinate system.")
    if len(inside) < len(inputs):
        log.info("Left out %d raster(s) that lie outside %s.", len(inputs) - len(inside), path)
    return inside


def _category_ids(card: ModelCard, dataset: Dataset | None) -> Sequence[int | str]:
    try:
        return category_ids_for(card.names, dataset) if dataset else card.category_ids
    except CrowsightError as error:
        log.warning("%s The results have the model's own category ids.", error)
        return card.category_ids


def _tally(journal: Journal) -> Tally:
    tally = Tally()
    for _, prediction in journal.results():
        if prediction.found is None:
            tally.failed += 1
        else:
            tally.images += 1
            tally.with_objects += bool(prediction.found)
            tally.objects += len(prediction.found)
    return tally


def _results(journal: Journal, inputs: Sequence[Input], new_ids: Iterator[int]) -> Iterator[tuple[Frame, Boxes]]:
    for index, each in journal.results():
        image_id = next(new_ids) if inputs[index].id is None else inputs[index].id
        if each.found is not None:
            meta = {} if each.frame is None else {"frame": each.frame, "seconds": each.seconds}
            yield Frame(each.file_name, each.path, each.width, each.height, id=image_id, meta=meta), each.found
