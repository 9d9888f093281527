"""The manual and the help say only what is so: their commands, flags, keywords and links exist, and examples run."""

import ast
import dataclasses
import inspect
import pkgutil
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

import crowsight
from crowsight.analysis.settings import SubsetSettings
from crowsight.api.train import write_run
from crowsight.cli.app import _app
from crowsight.core.card import ModelCard
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.save import save_dataset
from crowsight.inference.fast_path import FastPath
from crowsight.inference.jobs.settings import RasterSettings
from crowsight.inference.settings import InferenceSettings
from crowsight.studies.run import Study
from crowsight.tiling.settings import ExportSettings, TilingSettings
from crowsight.training.run_folder import RunRecord
from crowsight.training.settings import TrainSettings

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored" / "format-1"
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
CLI = typer.main.get_command(_app(""))
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
PLACEHOLDER = re.compile(r"[\[$]|\.\.\.|\b[A-Z]{3,}\b")
FURTHER_KEYWORDS = {
    "load_dataset": [LayerSettings],
    "check": [LayerSettings],
    "crow": [TilingSettings],
    "train": [write_run, TrainSettings],
    "load_model": [InferenceSettings],
    "predict": [InferenceSettings, RasterSettings],
    "evaluate": [InferenceSettings],
    "compare": [InferenceSettings],
    "subset": [SubsetSettings],
    "tile": [TilingSettings, ExportSettings],
    "study": [Study],
}
INPUTS = ("data", "model", "sources", "detectors", "results", "classes_of", "area")
every_page = pytest.mark.parametrize("page", PAGES)


def blocks(page, python):
    return [code for language, code in FENCE.findall(PAGES[page]) if (language == "python") == python]


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCE.sub("", PAGES[page]))]


def commands_in(texts):
    """What follows `crowsight` on each line that calls it."""
    lines = "\n".join(texts).replace("\\\n", " ")
    return re.findall(r"(?:^ *|\$ |-m |bin/)crowsight ([a-z].*?)(?: +[#>].*| && .*)?$", lines, re.MULTILINE)


def flags_of(command):
    return {"--help", *(flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts)}


def parse(line):
    """The command's name and arguments, by the real parser."""
    name, *words = shlex.split(line)
    return name, CLI.commands[name].make_context(name, words).params


@pytest.mark.parametrize("name", ["", *CLI.commands])
def test_every_help_has_an_example_that_parses(cli, name):
    (example,) = re.findall(r"Example: crowsight (.+)", cli(*name.split(), "--help").out)
    assert parse(example)[0] == (name or "demo")


@every_page
def test_commands_and_flags_exist(page):
    examples = commands_in(blocks(page, python=False))
    for line in examples + commands_in(spans(page)):
        assert set(FLAG.findall(line)) <= flags_of(CLI.commands[line.split()[0]]), line
    for line in examples:
        if not PLACEHOLDER.search(line) and "--help" not in line:
            parse(line)
    if "benchmarks" not in page:  # Those pages also name the flags of their scripts.
        named = {flag for span in spans(page) if span.startswith("--") for flag in FLAG.findall(span)}
        assert not named.difference(*map(flags_of, [CLI, *CLI.commands.values()]))


@every_page
def test_python_names_and_keywords_exist(page):
    for code in blocks(page, python=True) + [span for span in spans(page) if re.match(r"crowsight\.\w", span)]:
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("crowsight"):
                assert all(pkgutil.resolve_name(f"{node.module}:{each.name}") for each in node.names)
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if re.fullmatch(r"crowsight[\w.]+", called):
                takers = [pkgutil.resolve_name(called), *FURTHER_KEYWORDS.get(called.removeprefix("crowsight."), [])]
                known = {keyword for taker in takers for keyword in inspect.signature(taker).parameters}
                assert {keyword.arg for keyword in node.keywords} <= known, ast.unparse(node)
            elif isinstance(node, ast.Attribute) and re.fullmatch(r"crowsight[\w.]+", ast.unparse(node)):
                pkgutil.resolve_name(ast.unparse(node))


@every_page
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / (name or Path(page).name)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def anchors_of(path):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_is_complete():
    rows = re.findall(r"^\| `(crowsight[ .]\w+)", PAGES["docs/reference.md"], re.MULTILINE)
    assert {f"crowsight {name}" for name in CLI.commands} <= set(rows)
    assert {f"crowsight.{name}" for name in crowsight.__all__} <= set(rows)


def test_the_stored_records_are_described():
    keys = {key for record in (ModelCard, FastPath, RunRecord) for key in record.__struct_fields__}
    assert keys <= set(spans("docs/files.md"))


def test_the_install_without_torch_lists_all_else():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", need)[0] for need in needs} - {"accelerate", "timm", "torch", "torchvision"}
    (recipe,) = [code for code in blocks("docs/speed.md", python=False) if "--no-deps" in code]
    assert set(recipe.rpartition("pip install")[2].replace("\\", "").split()) == names


def test_type_checkers_and_dir_see_every_export(cli):
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(crowsight))) if isinstance(node, ast.ImportFrom)]
    typed = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert typed == {name: getattr(crowsight, name).__module__ for name in crowsight.__all__}
    assert {*typed, "__version__"} <= set(dir(crowsight))
    assert cli("--version").out == f"crowsight {crowsight.__version__}\n"


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    """Tiny stand-ins for the datasets, images, models and results that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    data = crowsight.load_dataset(STORED / "scenes")
    people = dataclasses.replace(data, boxes=data.boxes.replace(names=("person", "car", "tank")))
    save_dataset(people, folder / "coco")
    for name, format in {
        "oil": "coco",
        "survey": "coco",
        "cars": "yolo",
        "VisDrone": "visdrone",
        "dota": "dota",
    }.items():
        save_dataset(data, folder / name, format)
    shutil.copytree(STORED / "scenes" / "val", folder / "flight")
    shutil.copy(STORED / "frame.jpg", folder)
    for name in ("oil", "cars", "crow", "frames"):
        (folder / "runs" / name).mkdir(parents=True)
        shutil.copy(STORED / "model.safetensors", folder / "runs" / name)
    return folder


@pytest.fixture
def workplace(named_files, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path / "work"))
    assert cli("predict", "runs/oil", "oil", "--split", "val", "--out", "other.json").status == 0


def test_the_commands_that_need_no_training_run(workplace, cli):
    ran = set()
    for line in (line for page in PAGES for line in commands_in(blocks(page, python=False))):
        if PLACEHOLDER.search(line) or line.startswith(("demo", "train", "study", "models")) or "--help" in line:
            continue
        name, given = parse(line)
        inputs = [value for key, value in given.items() if key in INPUTS and value]
        paths = [each for value in inputs for each in (value if isinstance(value, list | tuple) else [value])]
        if all(Path(path).exists() for path in paths):
            before = set(Path().iterdir())
            outcome = cli(*shlex.split(line))
            assert outcome.status == 0, f"{line}: {outcome.err}"
            for output in set(Path().iterdir()) - before:
                shutil.rmtree(output) if output.is_dir() else output.unlink()
            ran.add(name)
    assert ran >= {"predict", "eval", "compare", "stats", "convert", "subset", "tile"}


@pytest.mark.parametrize("page", ["reference", "files", "datasets", "prediction", "evaluation", "speed"])
def test_the_python_that_needs_no_training_runs(workplace, cli, page, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    shutil.copy("other.json", "found.json")
    assert cli("export", "runs/oil", "--out", "model.onnx").status == 0
    model = crowsight.load_model("runs/oil")
    names = {
        "crowsight": crowsight,
        "data": crowsight.load_dataset("oil"),
        "model": model,
        "my_detector": model.predict,
    }
    examples = blocks(f"docs/{page}.md", python=True)
    assert examples
    for code in examples:
        exec(code, names)
