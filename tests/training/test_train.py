"""`train` as a user meets it."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import crowsight
from crowsight.api.scored_split import scored_frames
from crowsight.api.train import write_run
from crowsight.core.card import ModelCard
from crowsight.core.model_file import read_arrays, read_card
from crowsight.models.detector import Blueprint
from crowsight.models.registry import build
from crowsight.models.store import save_detector
from crowsight.training import data as training_data
from crowsight.training.choose import with_recipe
from crowsight.training.data import prepare_data
from crowsight.training.origin import Origin
from crowsight.training.schedule import learning_rate, note_validation_loss
from crowsight.training.settings import TrainSettings
from crowsight.training.state import State
from crowsight.training.transfer import transfer

QUICK = {"epochs": 1, "batch_size": 8, "device": "cpu", "fast_path": False}


def metrics(run):
    with (run / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def test_train_predict_and_score(cli, scenes, tmp_path):
    run, found = tmp_path / "run", tmp_path / "found.json"
    trained = cli("train", scenes, "--out", run, "--megapixels", 24, "--batch-size", 4, "--keep-every", 10)
    assert trained.status == 0, trained.err
    assert "Chose tiles of 160 px" in trained.err and "Foreground" in trained.err
    assert cli("predict", run, scenes / "val", "--out", found, "--min-score", 0.01, "--no-skip").status == 0
    by_model = json.loads(cli("eval", scenes, "--model", run, "--json").out)
    by_file = json.loads(cli("eval", scenes, "--results", found, "--json").out)
    assert by_model["AP50"] > 0.5
    assert by_file["AP"] == pytest.approx(by_model["AP"], abs=0.02)

    rows = metrics(run)
    assert 24 <= float(rows[-1]["megapixels"]) < 24.2 and float(rows[-1]["loss"]) < float(rows[0]["loss"])
    assert max(float(row["AP"] or 0) for row in rows) == pytest.approx(by_model["AP"], abs=0.02)
    record = json.loads((run / "run.json").read_text())
    assert record["finished"] and record["versions"]["torch"] and record["settings"]["tile_size"] == 160
    assert all(Image.open(run / name).width > 500 for name in ("curves.png", "samples.jpg"))
    assert read_card(run / "epochs" / "0010.safetensors").names == read_card(run).names


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "frames", "max_side": 160},
        {"strategy": "tiles", "grid": "3x2"},
        {"strategy": "random-crop", "mosaic": True, "optimizer": "sgd", "accumulate": 2},
        {"recipe": "crow-paper"},
        {"recipe": "yolov3-study", "model": "yolov3-tiny", "max_side": 96},
    ],
    ids=str,
)
def test_every_strategy_and_recipe_runs_through_the_loop(dataset, tmp_path, settings):
    rows = []
    write_run(dataset, tmp_path, callback=rows.append, **QUICK | settings)
    assert len(rows) == 1 and 0 < rows[0]["loss"] < np.inf and 0 <= rows[0]["AP"] <= 1
    assert settings.items() <= read_card(tmp_path).recipe.items()
    assert ("val_loss" in rows[0]) == (settings.get("recipe") == "crow-paper")


def test_flags_override_a_recipe():
    settings = TrainSettings(
        **with_recipe({"recipe": "crow-paper", "model": "yolov4", "minutes": 5, "overlap": 0}, None)
    )
    assert (settings.minutes, settings.epochs, settings.overlap, settings.mosaic) == (5, None, 0, True)
    assert (settings.max_side, settings.tile_size, settings.frame_scale, settings.min_visibility) == (1024, 512, 1, 0)


def test_plateaus_lower_the_rate_and_patience_stops_no_sooner_than_the_minimum():
    settings = TrainSettings(**with_recipe({"recipe": "crow-paper"}, None))
    state, stops, rates = State(card=None, steps=1000), [], []
    for state.epoch in range(1, 61):
        stops.append(note_validation_loss(state, settings, loss=max(20 - state.epoch, 0)))
        rates.append(learning_rate(state, settings))
    assert stops.index(True) + 1 == 50
    assert rates[22:25] == pytest.approx([1e-4, 1e-5, 1e-5])


def test_without_a_validation_split_images_are_held_out_and_recorded(dataset, tmp_path):
    unsplit = replace(dataset, frames=[replace(frame, split="") for frame in dataset.frames])
    write_run(unsplit, tmp_path, keep_every=1, **QUICK)
    held_out = json.loads((tmp_path / "run.json").read_text())["held_out"]
    assert 0 < len(held_out) < 4 and set(held_out) < {frame.file_name for frame in dataset.frames}
    for model in (tmp_path, tmp_path / "epochs" / "0001.safetensors"):
        assert scored_frames(unsplit, None, [model]).sum() == len(held_out)
    only_val = replace(dataset, frames=[replace(frame, split="val") for frame in dataset.frames])
    assert scored_frames(only_val, None, [tmp_path]).sum() == len(held_out)


def test_large_objects_are_trained_smaller_and_the_model_knows(dataset, tmp_path):
    large = dataset.boxes.replace(xyxy=np.tile([20, 20, 140, 140], (len(dataset.boxes), 1)))
    write_run(replace(dataset, boxes=large), tmp_path, **QUICK)
    assert read_card(tmp_path).resize.scale == 0.25


def test_fine_tuning_keeps_what_is_known_of_shared_classes():
    torch.manual_seed(0)
    source, target = (build("crownet-s", Blueprint(classes, options={"levels": 2})).eval() for classes in (3, 2))
    assert transfer(source, ["boat", "Car", "tank"], target, ["seal", "car"]) == ["car"]
    images = torch.rand(1, 3, 64, 64) * 255
    old, new = (detector.decode(detector(images), torch.tensor(0.0)) for detector in (source, target))
    torch.testing.assert_close(new[new[:, 5] == 1], old[old[:, 5] == 1])
    assert not torch.equal(new[new[:, 5] == 0], old[old[:, 5] == 0])


def test_fine_tuning_on_other_bands_keeps_the_backbones_normalisation():
    source, target = (build("centernet-resnet18", Blueprint(1, bands)) for bands in (3, 4))
    own = {name: value.clone() for name, value in target.named_buffers() if name.endswith((".mean", ".std"))}
    transfer(source, ["car"], target, ["car"])
    assert len(own) == 2 and all(torch.equal(target.get_buffer(name), value) for name, value in own.items())


def test_fine_tuning_adds_levels_for_larger_objects_and_follows_the_flags(tmp_path):
    def fine_tuned(name, blueprint, **options):
        first = build(name, Blueprint(1, options=options))
        save_detector(tmp_path / "first", first, ModelCard(architecture=name, names=("a",), options=first.options()))
        return Origin({"init": tmp_path / "first"}).start(blueprint, ["a"]).options()

    assert fine_tuned("crownet-s", Blueprint(1, object_sides=np.full((1, 2), 600)), levels=2) == {"levels": 4}
    assert fine_tuned("crownet-s", Blueprint(1, object_sides=np.full((1, 2), 10)), levels=3) == {"levels": 3}
    assert fine_tuned("yolov3-tiny", Blueprint(1, options={"loss": "study"}))["loss"] == "study"


def test_a_backbone_file_serves_the_model_of_a_recipe(tmp_path):
    assert Origin({"recipe": "yolov3-study", "init": tmp_path / "darknet53.conv.74"}).name == "yolov3"


def test_a_users_detector_comes_back_without_an_exported_graph(dataset, tmp_path):
    def yolov3(blueprint):
        return build("crownet-s", blueprint)

    assert crowsight.train(dataset, tmp_path, model=yolov3, **QUICK).card.architecture == "custom-yolov3"


def test_the_test_split_is_never_trained_on(dataset):
    frames = [replace(frame, split="val" if frame.split == "train" else "test") for frame in dataset.frames]
    data = prepare_data(replace(dataset, frames=frames), seed=0)
    assert len(data.train) + len(data.val) == len(dataset.split("train"))


def test_a_slow_first_step_does_not_end_a_timed_run(dataset, tmp_path, monkeypatch):
    def stop_at_the_second(self, batches, rate, steps_done):
        return {"loss": 1 / (1 - steps_done)}

    monkeypatch.setattr(State, "speed", 1.0)
    monkeypatch.setattr("crowsight.training.learner.Learner.step", stop_at_the_second)
    with pytest.raises(ZeroDivisionError):
        write_run(dataset, tmp_path, **QUICK | {"epochs": None, "minutes": 10})


def test_too_short_a_time_is_named(cli, scenes, tmp_path):
    assert "Raise --minutes" in cli("train", scenes, "--out", tmp_path, "--minutes", 0.01, "--no-fast-path").err


def test_init_takes_a_run_with_other_classes_and_tensorboard_logs(dataset, tmp_path):
    pytest.importorskip("tensorboard")
    write_run(dataset, tmp_path / "first", **QUICK)
    other = replace(
        dataset, boxes=dataset.boxes.replace(labels=dataset.boxes.labels % 2, names=["car", "x"]), category_ids=()
    )
    write_run(other, tmp_path / "second", init=tmp_path / "first", learning_rate=0, tensorboard=True, **QUICK)
    first, second = (read_arrays(tmp_path / name / "model.safetensors") for name in ("first", "second"))
    stem = next(name for name in first if name.endswith("stages.0.0.conv.weight"))
    np.testing.assert_array_equal(first[stem], second[stem])
    assert read_card(tmp_path / "second").recipe["init"] == "first"
    assert any((tmp_path / "second" / "tensorboard").iterdir())


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_model(dataset, tmp_path, monkeypatch):
    def poison(row):
        saved.append((tmp_path / "model.safetensors").read_bytes())
        monkeypatch.setattr("crowsight.training.loop.learning_rate", lambda *_: 1e38)

    saved = []
    with pytest.raises(crowsight.CrowsightError, match=r"no longer finite.*learning rate 1e\+38.*best model so far"):
        write_run(dataset, tmp_path, callback=poison, keep_every=1, **QUICK | {"epochs": 5})
    assert (tmp_path / "model.safetensors").read_bytes() == saved[0]


def truncate_an_image(data):
    image = sorted((data / "train").iterdir())[3]
    image.write_bytes(image.read_bytes()[:3000])


def test_a_large_split_is_not_decoded_but_a_cut_file_is_still_found(scenes, tmp_path, monkeypatch):
    data, decoded, verify = shutil.copytree(scenes, tmp_path / "scenes"), [], training_data.verify_image
    truncate_an_image(data)
    monkeypatch.setattr(training_data, "_MOST_DECODED", 0)
    monkeypatch.setattr(training_data, "verify_image", lambda path: decoded.append(path.name) or verify(path))
    with pytest.raises(crowsight.CrowsightError, match="scene_0003"):
        training_data.prepare_data(crowsight.load_dataset(data), seed=0)
    assert decoded == ["scene_0003.jpg"]


def remove_the_labels(data):
    for path in (data / "annotations").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"annotations": []}))


@pytest.mark.parametrize(
    ("damage", "flags", "message"),
    [
        (shutil.rmtree, (), "scenes"),
        (truncate_an_image, (), "scene_0003.jpg"),
        (lambda data: (data / "val" / "scene_0007.jpg").unlink(), (), "scene_0007.jpg"),
        (lambda data: Image.new("RGB", (64, 64)).save(data / "train" / "scene_0001.jpg"), (), "64 x 64"),
        (lambda data: (data / "annotations" / "instances_val.json").write_text('{"images": ['), (), "instances_val"),
        (remove_the_labels, (), "no labelled objects"),
        (None, ("--minutes", 1, "--epochs", 1), "Give one of them"),
        (None, ("--overlap", 1.5), "between 0 and 0.9"),
        (None, ("--model", "yolo99"), "crownet-s"),
        (None, ("--init", __file__), "not a Crowsight model"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_run(cli, scenes, tmp_path, damage, flags, message):
    data = shutil.copytree(scenes, tmp_path / "scenes")
    if damage:
        damage(data)
    outcome = cli("train", data, "--out", tmp_path / "run", *flags)
    assert outcome.status == 1 and message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(cli, scenes, tmp_path):
    command = ("train", scenes, "--out", tmp_path, "--epochs", 1, "--no-fast-path")
    assert cli(*command).status == 0
    (tmp_path / "notes.txt").write_text("mine")
    first = (tmp_path / "model.safetensors").read_bytes()
    assert "already holds a run" in cli(*command).err
    assert "nothing to resume" in cli(*command, "--resume").err
    assert cli(*command, "--overwrite", "--model", "yolo99").status == 1
    assert (tmp_path / "model.safetensors").read_bytes() == first
    assert cli(*command, "--overwrite", "--seed", 1).status == 0
    assert (tmp_path / "model.safetensors").read_bytes() != first and (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.gpu
def test_on_a_gpu_it_learns_in_half_precision(dataset, tmp_path):
    rows = []
    write_run(dataset, tmp_path, megapixels=60, batch_size=8, device="cuda", fast_path=False, callback=rows.append)
    assert rows[-1]["AP50"] > 0.5


@pytest.mark.gpu
def test_a_batch_that_does_not_fit_the_gpu_is_split(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda _: (300e6, 80e9))
    write_run(dataset, tmp_path, model="yolov3-tiny", epochs=1, device="cuda", fast_path=False)
    assert read_card(tmp_path).recipe["accumulate"] > 1


def test_labels_in_memory_need_no_sizes_but_finite_boxes(scenes, dataset):
    frames = [crowsight.Frame(frame.file_name, str(frame.path), split=frame.split) for frame in dataset.frames]
    bare = replace(dataset, frames=frames)
    assert prepare_data(bare, seed=0).fingerprint == prepare_data(dataset, seed=0).fingerprint
    assert len(crowsight.crow(bare, tile_size=96)) == len(crowsight.crow(scenes, tile_size=96))
    with pytest.raises(crowsight.CrowsightError, match=r"scene_0000.*finite"):
        prepare_data(replace(bare, boxes=bare.boxes.replace(xyxy=bare.boxes.xyxy * np.nan)), seed=0)


def test_a_last_step_that_diverges_is_named(dataset, tmp_path):
    once = {"epochs": None, "megapixels": 0.01, "optimizer": "sgd", "learning_rate": 1e12, "fast_path": True}
    with pytest.raises(crowsight.CrowsightError, match="diverged"):
        write_run(dataset, tmp_path, **QUICK | once)
