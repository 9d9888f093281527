import csv
import shutil
import statistics

import pytest

import crowsight
from crowsight.core.errors import CrowsightError
from crowsight.models.memory import training_bytes
from crowsight.scenes.write import write_scenes
from crowsight.studies import worker
from crowsight.studies.file import Experiment
from crowsight.studies.plan import Row
from crowsight.studies.record import Record
from crowsight.studies.run import Study
from crowsight.studies.summary import Line, Section

pytestmark = pytest.mark.usefixtures("quick")

STUDY = """
seeds = [0, 1]
datasets.scenes.path = "scenes"
train = { model = "toy", megapixels = 0.02, tile_size = 64, batch_size = 4 }

[[experiment]]
name = "Does <CroW> help?"
arms = { "=frames | all" = { strategy = "frames" }, CroW = {} }

[[experiment]]
name = "Overlap"
seeds = [0]
vary = { overlap = [0.25, 0.5] }
eval = { checkpoint = "last", by_size = true }
"""


@pytest.fixture
def file(tmp_path):
    write_scenes(tmp_path / "scenes", train=2, val=1, size=(160, 128), sides=(14, 30))
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "study.toml"


@pytest.fixture
def trained(monkeypatch):
    """The names of the runs that were trained."""
    names, write_run = [], worker.write_run

    def spy(data, out, **settings):
        names.append(out.name)
        write_run(data, out, **settings)

    monkeypatch.setattr(worker, "write_run", spy)
    return names


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_a_study_shares_runs_reports_and_resumes(cli, file, tmp_path, trained):
    out = tmp_path / "out"
    listed = cli("study", file, "--out", out, "--dry-run").out.splitlines()
    assert len(listed) == 5 and not out.exists()  # The default overlap, spelt out, is CroW's run again.

    outcome = cli("study", file, "--out", out)
    assert outcome.status == 0 and "±" in outcome.out
    assert trained == [line.split()[2] for line in listed]
    rows, seeds = read_csv(out / "results.csv"), read_csv(out / "seeds.csv")
    assert [(row["arm"], row["seeds"]) for row in rows[:2]] == [("'=frames | all", "2"), ("CroW", "2")]
    assert [row["size"] for row in rows[2:5]] == ["all", "under 1%", "under 6%"]
    speeds = [float(row["frames_a_second"]) for row in seeds[:2]]
    assert float(rows[0]["frames_a_second"]) == pytest.approx(statistics.mean(speeds))
    assert int(rows[0]["parameters"]) > 1000 and float(rows[0]["megapixels"]) >= 0.02
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "Does &lt;CroW&gt; help?" in page and page.count("<img") == 2
    assert r"| =frames \| all |" in (out / "report.md").read_text(encoding="utf-8")

    # A lost score is made again from the finished run.
    next((out / "records").iterdir()).unlink()
    assert crowsight.study(file, out).unfinished == 0 and len(trained) == 5

    labels = next((tmp_path / "scenes" / "annotations").glob("*val*"))
    labels.write_text(
        labels.read_text().replace('"iscrowd":0', '"iscrowd":1', 1).replace('"iscrowd": 0', '"iscrowd": 1', 1)
    )
    assert "labels or weights differ" in cli("study", file, "--out", out).err
    assert crowsight.study(file, out, only="Overlap", overwrite=True).unfinished == 0 and len(trained) == 7


def test_shards_divide_the_runs_and_their_records_merge(file, tmp_path, trained):
    first, second = (crowsight.study(file, tmp_path / f"{i}", shard=f"{i}/2", only="Overlap") for i in (1, 2))
    assert first.unfinished == second.unfinished == 1 and len(set(trained)) == 2
    shutil.copytree(tmp_path / "2" / "records", tmp_path / "1" / "records", dirs_exist_ok=True)
    assert crowsight.study(file, tmp_path / "1", only="Overlap").unfinished == 0 and len(trained) == 2


def test_a_failed_run_spares_the_others_and_is_tried_again(cli, file, tmp_path, monkeypatch):
    write_run, arguments = worker.write_run, ("study", file, "--out", tmp_path / "out", "--only", "Overlap")

    def fail_once(data, out, **settings):
        monkeypatch.setattr(worker, "write_run", write_run)
        raise RuntimeError("out of memory")

    monkeypatch.setattr(worker, "write_run", fail_once)
    outcome = cli(*arguments)
    assert outcome.status == 1 and "RuntimeError: out of memory" in outcome.err and "0 of 1" in outcome.out
    assert len(list((tmp_path / "out" / "records").glob("*.json"))) == 1
    assert cli(*arguments).status == 0
    assert "out of memory" not in (tmp_path / "out" / "report.md").read_text(encoding="utf-8")


def test_a_run_that_another_process_holds_is_left_to_it(file, tmp_path, trained):
    study = Study(file, tmp_path / "out", only="Overlap")
    study.folder.records.mkdir(parents=True)
    with study.folder.claim(study.runs[0][0].run):
        assert study.run().unfinished == 1
    assert trained == [study.runs[1][0].run.name]


def test_a_folder_with_other_files_is_refused(file, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.md").write_text("mine")
    with pytest.raises(CrowsightError, match="already exists"):
        crowsight.study(file, tmp_path / "out")


def test_subsets_of_data_without_val_never_score_what_was_trained_on(file, tmp_path):
    write_scenes(tmp_path / "all", train=8, val=1, size=(160, 128), sides=(14, 30))
    next((tmp_path / "all" / "annotations").glob("*val*")).unlink()
    file.write_text(STUDY.replace('= "scenes"', '= "all"'))
    study = Study(file, tmp_path / "out")
    spec = study.runs[0][0].data
    trained_on = {frame.file_name for frame in study.inputs.dataset(spec).split("train").frames}
    scored = {frame.file_name for frame in study.inputs.dataset(spec, {"max_images": 4}).split("val").frames}
    assert trained_on and scored and not trained_on & scored


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = [0, 1]", "seeds = [0, 1", "not valid TOML"),
        ("seeds = [0, 1]", "sedes = [0, 1]", "unknown field `sedes`"),
        ("overlap = [", "overlab = [", "'Overlap'.*Unknown setting 'overlab'"),
        ("0.25, 0.5", "0.25, 5", "overlap is 5"),
        ("0.25, 0.5", "0.25, 'half'", "Expected `float`"),
        ('"frames" }', '"frame" }', "arm '=frames | all': Unknown --strategy"),
        ('"toy"', '"toi"', "Unknown model 'toi'"),
        ("megapixels = 0.02", "minutes = 1", "busy machine"),
        ("megapixels = 0.02", "megapixels = 1, seed = 1", "in place of `seed`"),
        ("megapixels = 0.02", "megapixels = 1, init = 'gone'", "gone, which does not exist"),
        ('= "scenes"', '= "senes"', "senes does not exist"),
        ("seeds = [0]", "datasets = ['oil']", "Unknown dataset 'oil'"),
        ("seeds = [0]", "metrics = ['mAP']", "Unknown metric 'mAP'"),
        ("by_size = true", "split = 'test'", "no split 'test'"),
        ("by_size = true", "protocol = 'cocoa'", "Unknown protocol"),
        ("by_size = true", "grid = '5by3'", "5by3"),
        ("by_size = true", "subset = { classes = ['cow'] }", "Unknown class 'cow'"),
        ('"last"', '"final"', "final"),
        ("CroW = {}", "CroW = { weights = 'gone' }", "gone"),
        ("CroW = {}", "CroW = { weights = 'a', mosaic = true }", "takes no 'mosaic'"),
        ('"Overlap"', '"Does <CroW> help?"', "two experiments"),
    ],
)
def test_a_mistake_is_named_before_any_training(file, tmp_path, old, new, message):
    file.write_text(STUDY.replace(old, new))
    with pytest.raises(CrowsightError, match=rf"study\.toml.*{message.replace('|', '.')}"):
        crowsight.study(file, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags", [("--shard", "3/2"), ("--shard", "2"), ("--set", "epochs"), ("--only", "None")])
def test_a_wrong_flag_is_named(cli, file, flags):
    outcome = cli("study", file, "--dry-run", *flags)
    assert outcome.status == 1 and flags[1] in outcome.err


def test_gains_pair_the_seeds():
    experiment = Experiment(name="e", metrics=["AP"])

    def line(arm, by_seed):
        records = {
            seed: Record(inputs="", protocol="coco", runtime="", scores={"all": {"AP": value}}, costs={})
            for seed, value in by_seed.items()
        }
        return Line(Row(experiment, "d", {}, arm, "", dict.fromkeys(range(3))), "all", records)

    table = Section(experiment, [line("a", {0: 0.1, 1: 0.2, 2: 0.3}), line("b", {0: 0.3, 2: 0.5})]).table()
    assert table.header == ["dataset", "arm", "AP", "AP gain", "seeds"]
    assert table.rows == [
        ("d", "a", "0.200 ± 0.100", None, "3"),
        ("d", "b", "0.400 ± 0.141", "+0.200 ± 0.000", "2 of 3"),
    ]


def test_activations_grow_with_the_pixels_and_weights_do_not():
    small, large = training_bytes("yolov3-tiny", 256), training_bytes("yolov3-tiny", 512)
    assert small.weights == large.weights == pytest.approx(4 * 8.69e6, rel=0.01)
    assert large.activations == pytest.approx(4 * small.activations, rel=0.01)
    assert small.activations > 2 * 16 * 256**2 * 4  # The first convolution's output, before and after its norm.
