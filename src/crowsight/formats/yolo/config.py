"""Class names and splits from `data.yaml`, Darknet's `obj.data`, or the plain lists beside the labels."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from crowsight.core.errors import CrowsightError
from crowsight.formats.class_lists import CLASS_LIST_NAMES, one_line, read_names
from crowsight.formats.documents import glimpse, read_text
from crowsight.formats.limits import MAX_CONFIG_BYTES, MAX_NESTING, MAX_UNNAMED_CLASSES
from crowsight.formats.splits import split_named
from crowsight.formats.tree import Tree, folder_of, name_of, stem_of, suffix_of

CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_SPLIT_KEY = re.compile(r"train|val|valid|validation|test")


@dataclass
class Config:
    file: str = ""
    names: list[str] = field(default_factory=list)
    splits: dict[str, list[str]] = field(default_factory=dict)
    """For each split, folders of images and text files that list images."""
    base: str = ""
    """The folder that the splits' paths start from."""
    has_keypoints: bool = False


def config_files(files: list[str]) -> list[str]:
    """Those that describe a dataset, as against a network or a training run."""
    describes = re.compile(r"""(^|[{,])\s*["']?(names|nc|classes)["']?\s*[:=](?!\s*null)""", re.MULTILINE)
    starts = ((file, glimpse(file)) for file in files)
    return [
        file
        for file, start in starts
        if name_of(file).lower() in ("data.yaml", "obj.data") or (describes.search(start) and "backbone" not in start)
    ]


def read_config(tree: Tree) -> Config:
    file = _choose(tree)
    config = (
        Config() if not file else _read_darknet(tree, file) if suffix_of(file) == ".data" else _read_yaml(tree, file)
    )
    config.names = config.names or _listed_names(tree)
    if not file:
        for listing in tree.files(".txt"):
            if _SPLIT_KEY.fullmatch(stem_of(listing).lower()):
                config.splits.setdefault(split_named(stem_of(listing)), []).append(listing)
    if len(set(config.names)) < len(config.names):
        repeated = next(name for index, name in enumerate(config.names) if name in config.names[:index])
        tree.notes.append(f"Several classes are named {repeated!r}; such classes are read as one.")
    return config


def resolve(tree: Tree, written: str, base: str) -> str | None:
    """Where a path in a config or list is today. It was often written on another machine, or for another folder."""
    parts = [part for part in written.replace("\\", "/").split("/") if part]
    # Roboflow's `../train/images` lies beside its config, so what is inside the dataset comes first.
    inside = ("/".join([folder, *parts[skip:]]) for skip in range(len(parts) or 1) for folder in (base, tree.root))
    exact = Path(base, written.replace("\\", "/")).as_posix()
    candidates = [path for path in inside if "/../" not in f"{path}/"]
    candidates.insert(2 if parts[:1] == [".."] else 0, exact)
    found = next(filter(os.path.exists, candidates), None)
    return found and Path(os.path.normpath(found)).as_posix()


def _choose(tree: Tree) -> str | None:
    files = config_files(tree.labels(*CONFIG_SUFFIXES) or tree.files(*CONFIG_SUFFIXES))
    if not files and split_named(name_of(tree.root)):  # one split of a dataset whose config is above it
        files = [path.as_posix() for path in Path(tree.root).parent.glob("data.yaml")]
    top = [file for file in files if file.count("/") == min(other.count("/") for other in files)]
    top = [file for file in top if name_of(file).lower() == "data.yaml"] or top
    if len(top) > 1:
        raise CrowsightError(f"{tree.source} has several configs: {', '.join(top)}. Name the one to read as DATA.")
    return top[0] if top else None


def _read_yaml(tree: Tree, file: str) -> Config:
    settings = _parse_yaml(file)
    names, count = settings.get("names") or [], settings.get("nc")
    if isinstance(names, dict):
        numbers = [_class_number(file, key, len(names)) for key in names]
        by_number = dict(zip(numbers, names.values(), strict=True))
        names = [by_number.get(number, str(number)) for number in range(max(numbers) + 1)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise CrowsightError(f"{file}: expected `names` to list the classes, such as `names: [car, boat]`.")
    if count and names and _class_number(file, count, len(names)) != len(names):
        raise CrowsightError(f"{file} has `nc: {count}` but {len(names)} names. Make them agree.")
    names = names or [str(number) for number in range(_class_number(file, count or "0"))]
    base = folder_of(file)
    if isinstance(settings.get("path"), str):
        base = resolve(tree, settings["path"], base) or base
    return Config(file, list(map(one_line, names)), _splits(file, settings), base, "kpt_shape" in settings)


def _parse_yaml(file: str) -> dict[str, Any]:
    """Every value stays text: no tag is run, and a class named `no` does not become False."""
    text = read_text(file, MAX_CONFIG_BYTES)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise CrowsightError(f"{file} is nested over {MAX_NESTING} levels deep, as no dataset's config is.")
            if (getattr(event, "tag", None) or "").startswith("tag:yaml.org,2002:python"):
                raise CrowsightError(f"{file} holds a Python tag, which is never run. Replace it with plain values.")
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it holds a control character")
        where = f"{file}, line {mark.line + 1}" if mark else file
        raise CrowsightError(f"{where}: not valid YAML: {problem}.") from error
    if not isinstance(settings, dict):
        raise CrowsightError(f"{file}: expected the keys train, val and names, but found no keys.")
    return {key.lower(): value for key, value in settings.items() if value not in ("", "null", "~", "None")}


def _read_darknet(tree: Tree, file: str) -> Config:
    lines = (line.partition("=") for line in read_text(file, MAX_CONFIG_BYTES).splitlines())
    settings = {key.strip().lower(): value.strip() for key, _, value in lines if value.strip()}
    listing = resolve(tree, settings["names"], folder_of(file)) if "names" in settings else None
    return Config(file, read_names(listing) if listing else [], _splits(file, settings), folder_of(file))


def _splits(file: str, settings: dict[str, Any]) -> dict[str, list[str]]:
    splits = {}
    for key, value in settings.items():
        if _SPLIT_KEY.fullmatch(key):
            splits[split_named(key)] = paths = value if isinstance(value, list) else [value]
            if not all(isinstance(path, str) for path in paths):
                raise CrowsightError(f"{file}: expected `{key}` to be a folder, a text file, or a list of these.")
    return splits


def _class_number(file: str, text: object, named: int = 0) -> int:
    most = named + MAX_UNNAMED_CLASSES
    if not (isinstance(text, str) and text.isdecimal() and len(text) < 10 and int(text) <= most):
        found = repr(text[:40]) if isinstance(text, str) else "a list"
        raise CrowsightError(f"{file}: expected a class number from 0 to {most:,}, found {found}.")
    return int(text)


def _listed_names(tree: Tree) -> list[str]:
    lists = {file: read_names(file) for file in _name_lists(tree)}
    if len({tuple(names) for names in lists.values()}) > 1:
        raise CrowsightError(f"These lists of classes disagree: {', '.join(lists)}. Keep only the right one.")
    return next(iter(lists.values()), [])


def _name_lists(tree: Tree) -> list[str]:
    """The lists of the most telling name that the dataset has."""
    texts = [file for file in tree.files(".txt") if name_of(file).lower() in CLASS_LIST_NAMES]
    groups = [[file for file in texts if name_of(file).lower() == name] for name in CLASS_LIST_NAMES]
    return next(filter(None, [groups[0], tree.files(".names", ".labels"), *groups[1:]]), [])
