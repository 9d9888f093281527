"""A dataset from rasters and layers: one frame a raster, with the features that lie on it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.core.geometry import OUTWARDS, area, centres_of, clip
from crowsight.core.progress import track
from crowsight.formats.assemble import assemble
from crowsight.formats.gis import roles
from crowsight.formats.gis.labelled import restrict
from crowsight.formats.gis.layers import Layer, read_layers
from crowsight.formats.gis.place import Placer
from crowsight.formats.locate import Entry
from crowsight.formats.splits import split_named
from crowsight.formats.tree import Tree, folder_of, suffix_of
from crowsight.images.georeference import Georeference
from crowsight.images.raster import open_raster
from crowsight.images.read import RASTER_SUFFIXES

with needs_geo_extra():
    import shapely

_LEAST_ON_THE_RASTER = 0.5
_MASK_CELL = 256


def read_survey(tree: Tree, files: Sequence[str], files_beside: Sequence[str]) -> Dataset:
    """`files_beside` were not named by the user, but may hold the labelled area."""
    rasters = _find_rasters(tree)
    labels, areas = _choose_layers(tree, files, files_beside, list(rasters))
    classes = _classes(tree, labels)
    names = sorted({name for layer in labels for name in classes[layer]} - {""})
    numbers = {name: label for label, name in enumerate(names)} | {"": -1}
    class_numbers = {layer: np.array([numbers[name] for name in classes[layer]], int) for layer in labels}
    is_placed = {layer: class_numbers[layer] < 0 for layer in labels}
    placers, area_placers = [Placer(layer, list(rasters)) for layer in labels], list(map(Placer, areas))

    entries, parts, labelled_areas = [], [], []
    for file, where in track(rasters.items(), "Placing labels", len(rasters)):
        found = {}
        for placer in placers:
            features, xyxy = placer.boxes(where, file, tree.layers.point_size)
            layer = placer.layer
            kept = (class_numbers[layer][features] >= 0) & _is_visible(Path(file), xyxy)
            if len(features := features[kept]):
                is_placed[layer][features] = True
                found[layer] = _cut_to_raster(xyxy[kept], class_numbers[layer][features], layer.rows[features], where)
        labelled = shapely.union_all([placer.area(where) for placer in area_placers]) if areas else None
        # Only an area can tell a raster without objects from one that nobody looked at.
        if bool(found) if labelled is None else labelled.intersection(shapely.box(0, 0, *where.size)).area >= 1:
            _check_no_copies(found)
            entries.append(_entry(tree, file, where, list(found) or labels[:1]))
            parts.append(Boxes.concatenate(list(found.values()), names))
            labelled_areas.append(labelled)
    if not entries:
        raise _apart((areas or labels)[0], rasters)
    for layer, placed in is_placed.items():
        if not placed.all():
            example = f"such as feature {layer.rows[placed.argmin()]}"
            tree.notes.append(f"{(~placed).sum():,} labels of {layer} lie on no raster and were left out, {example}.")

    frame_index = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    dataset = assemble(tree, entries, Boxes.concatenate(parts, names), frame_index)
    return _restricted(tree, dataset, labelled_areas) if areas else dataset


def _find_rasters(tree: Tree) -> dict[str, Georeference]:
    """The georeferenced ones, less those that are parts of a VRT."""
    rasters, parts, files = {}, set[Path](), sorted(tree.files(*RASTER_SUFFIXES))

    def look_at(file: str) -> None:
        with open_raster(Path(file)) as raster:
            if where := Georeference.find(raster):
                rasters[file] = where
                parts.update(Path(part).resolve() for part in raster.dataset.files[1:] if suffix_of(file) == ".vrt")

    list(tree.read_each(files, look_at))
    if not rasters:
        found = f"{files[0]} has no coordinate system or no geotransform" if files else "there is no GeoTIFF"
        raise CrowsightError(f"The layers of {tree.source} need a georeferenced raster in {tree.root}, but {found}.")
    return {file: where for file, where in rasters.items() if Path(file).resolve() not in parts}


def _choose_layers(
    tree: Tree, files: Sequence[str], files_beside: Sequence[str], rasters: Sequence[str]
) -> tuple[list[Layer], list[Layer]]:
    """The layers of labels, and those of the labelled area."""
    layers = [layer for found in tree.read_each(files, lambda f: read_layers(Path(f))) for layer in found]
    may_hold_areas = (path for path in map(Path, files_beside) if roles.may_hold_area(path, tree.layers))
    beside = [layer for path in may_hold_areas for layer in read_layers(path)]
    areas = roles.area_layers(layers + beside, tree.layers)
    labels = roles.label_layers([layer for layer in layers if layer not in areas], tree.layers, rasters)
    if not labels:
        raise CrowsightError(
            f"{tree.source} holds no layer of labels. If one is named like an area, pass --layer NAME."
        )
    for layer in areas:
        if not (shapely.get_dimensions(layer.shapes) == 2).any():
            raise CrowsightError(
                f"The labelled area {layer} holds no polygons. Draw some, or pass --labelled-area none."
            )
        tree.notes.append(f"The labelled area is {layer}; what lies outside it is neither taught nor scored.")
    for layer in labels + areas:
        if layer.crs is None:
            tree.notes.append(f"{layer} has no coordinate system, so it is taken to be in the raster's.")
    return labels, areas


def _classes(tree: Tree, layers: Sequence[Layer]) -> dict[Layer, list[str]]:
    """Each feature's class; empty for one that is no usable label."""
    classes = {}
    for layer in layers:
        column, dimensions = roles.class_column(layer, tree.layers.class_column), shapely.get_dimensions(layer.shapes)
        own_name = layer.name if len(layers) == 1 or tree.layers.layer else "object"
        names = layer.texts(column) if column else [own_name] * len(layer.shapes)
        source = f"with classes in {column!r}" if column else f"all of the class {own_name!r} (see --class-column)"
        tree.notes.append(f"The labels are {layer}, {source}.")
        is_empty = (dimensions < 0) | shapely.is_empty(layer.shapes)
        if is_empty.any():
            tree.notes.append(f"{is_empty.sum():,} features of {layer} have no geometry and were left out.")
        if (dimensions[~is_empty] == 0).any() and not tree.layers.point_size:
            raise CrowsightError(f"{layer} holds points. Say how wide the objects are, with --point-size METRES.")
        for index, (name, dimension) in enumerate(zip(names, dimensions.tolist(), strict=True)):
            if is_empty[index] or dimension == 1 or not name:
                names[index] = ""
                if not is_empty[index]:
                    found = "a polygon or a point, found a line" if name else f"a class in {column!r}, found nothing"
                    tree.fault(f"{layer}, feature {layer.rows[index]}: expected {found}.")
        classes[layer] = names
    return classes


def _is_visible(path: Path, xyxy: np.ndarray) -> np.ndarray:
    """Which boxes show any pixel. The others lie on nodata, as where a neighbouring raster begins."""
    visible = np.ones(len(xyxy), bool)
    with open_raster(path) as raster:
        centres = np.tile(np.clip(centres_of(xyxy), 0, raster.size), 2)
        near = clip(xyxy, centres + OUTWARDS * _MASK_CELL)
        starts = np.clip(near[:, :2], 0, np.subtract(raster.size, 1)).astype(int)
        windows = np.hstack([starts, np.clip(np.ceil(near[:, 2:]), starts + 1, raster.size).astype(int)])
        by_cell = defaultdict(list)
        for box, (x, y) in enumerate((starts // _MASK_CELL).tolist() if raster.may_hide else ()):
            by_cell[y, x].append(box)
        for _, boxes in sorted(by_cell.items()):
            corner, end = windows[boxes, :2].min(axis=0), windows[boxes, 2:].max(axis=0)
            values = raster.values((*corner.tolist(), *end.tolist()))
            visible[boxes] = [not values.crop(*part).is_blank for part in windows[boxes] - np.tile(corner, 2)]
    return visible


def _cut_to_raster(xyxy: np.ndarray, labels: np.ndarray, rows: np.ndarray, where: Georeference) -> Boxes:
    inside = clip(xyxy, np.array([0, 0, *where.size]))
    ignore = np.where(area(inside) < _LEAST_ON_THE_RASTER * area(xyxy), Ignore.REGION, Ignore.NONE)
    return Boxes(inside, labels, ignore=ignore, columns={"row": rows})


def _check_no_copies(found: dict[Layer, Boxes]) -> None:
    first: dict[bytes, Layer] = {}
    for layer, boxes in found.items() if len(found) > 1 else ():
        for box in (boxes.xyxy + 0.123).astype(int):  # Off the whole and half pixels, where labels often end.
            if (other := first.setdefault(box.tobytes(), layer)) is not layer:
                raise CrowsightError(f"{other} and {layer} label the same objects. Name one file, or pass --layer.")


def _entry(tree: Tree, file: str, where: Georeference, layers: Sequence[Layer]) -> Entry:
    """A raster is in the split that its folder or its layers name."""
    splits = {split_named(layer.name) or tree.split_of(layer.path.as_posix()) for layer in layers}
    split = tree.split_of(folder_of(file)) or (splits.pop() if len(splits) == 1 else "")
    if len(splits) > 1 and not split:
        tree.notes.append(f"{file} has labels of several splits. A raster is in one split, so they count together.")
    meta = {"metres_per_pixel": metres} if (metres := where.metres_per_pixel()) else {}
    return Entry(tree.inner_name(file), str(layers[0].path), split, *where.size, meta=meta, path=file)


def _restricted(tree: Tree, dataset: Dataset, areas: Sequence[shapely.Geometry]) -> Dataset:
    inside = dataset.with_frames(restrict(*labelled, area) for labelled, area in zip(dataset, areas, strict=True))
    if outside := dataset.boxes.is_object.sum() - inside.boxes.is_object.sum():
        tree.notes.append(f"{outside:,} labels lie outside the labelled area and do not count.")
    return inside


def _apart(layer: Layer, rasters: dict[str, Georeference]) -> CrowsightError:
    file, where = next(iter(rasters.items()))
    points = shapely.get_coordinates(layer.shapes)
    if not len(points):
        return CrowsightError(f"{layer} holds no features. Draw some, and save the layer.")
    (x, y), (east, north) = points[0], where.to_map(np.array([where.size]) / 2)[0]
    return CrowsightError(
        f"Nothing of {layer} lies on a raster. It starts at {x:.9g}, {y:.9g} in "
        f"{layer.crs.name if layer.crs else 'no coordinate system'}, and {file} is at {east:.9g}, {north:.9g} in "
        f"{where.crs.name}. Check that both have the right coordinate system."
    )
