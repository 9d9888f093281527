from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from crowsight import CrowsightError, load_dataset, split
from crowsight.analysis.split import hold_out


def splits_by(dataset, key):
    found = defaultdict(set)
    for index, frame in enumerate(dataset.frames):
        found[key(index, frame)].add(frame.split)
    return list(found.values())


@pytest.mark.parametrize(
    "pattern",
    [
        "DJI_{group:04d}-{member:04d}.jpg",
        "DJI-0076{group}-{member:05d}.jpg",
        "1_{group}0_30_0_{member:05d}.jpg",
        "{group:07d}_{member:05d}_d_{running:07d}.jpg",
        "flight{group}/{member:06d}.jpg",
        "flight{group}/frame_{member}.jpg",
        "clip{group}_mp4-{member}_jpg.rf.{running:032x}.jpg",
        "IMG_{group:04d}_JPG.rf.{running:032x}.jpg",
        "IMG_{group:04d}_aug{member}.jpg",
        "aug_{member}_IMG_{group:04d}.jpg",
        "P{group:04d}__1__{member}00___824.png",
        "P{group:04d}__0.5__{member}00___0__1__384___0.png",
        "IMG_{group:04d}_{group}_{member}00_0_{next}00_100.png",
    ],
)
def test_related_frames_stay_together(labelled, pattern):
    names = [pattern.format(group=n // 6, member=n % 6 + 1, next=n % 6 + 2, running=n) for n in range(60)]
    data = hold_out(labelled({name: [0] for name in names}), 0.2, seed=1)
    assert Counter(map(tuple, splits_by(data, lambda index, _: index // 6))) == {("train",): 8, ("val",): 2}


def test_the_video_in_the_labels_outranks_the_name(labelled):
    data = labelled({f"{n}.jpg": [0] for n in range(50)})
    data = replace(data, frames=[replace(frame, meta={"video": n % 5}) for n, frame in enumerate(data.frames)])
    assert sorted(map(sorted, splits_by(hold_out(data, 0.2), lambda n, _: n % 5))) == [["train"]] * 4 + [["val"]]


@pytest.mark.parametrize("pattern", ["DJI_{:04d}.jpg", "{:06d}.jpg", "2007_{:06d}.jpg", "x{}y.jpg"])
def test_plain_sequences_split_with_balanced_classes(labelled, pattern):
    data = labelled({pattern.format(n): [0] * (n % 7) + [1] * (n % 3 == 0) + [2] * (n < 10) for n in range(100)})
    dealt = split(data, val=0.2, test=0.1)
    for name, share in {"train": 0.7, "val": 0.2, "test": 0.1}.items():
        part = dealt.split(name)
        assert len(part) == pytest.approx(100 * share, abs=1)
        assert np.bincount(part.boxes.labels) / np.bincount(data.boxes.labels) == pytest.approx(share, abs=0.04)
    assert split(data, seed=1).frames == split(data, seed=1).frames != split(data, seed=2).frames


def test_a_single_clip_is_cut_into_long_runs(labelled):
    data = hold_out(labelled({f"frame_{n}.jpg": [0] for n in range(400)}), 0.2)
    in_val = np.array([frame.split == "val" for frame in data.frames])
    assert in_val.sum() == 80 and np.diff(in_val).sum() <= 8


@pytest.mark.parametrize("seed", range(4))
def test_train_gets_every_class(labelled, seed):
    data = labelled({f"clip{n // 4}_{n}.jpg": [max(2 - n // 4, 0)] for n in range(20)})
    assert set(hold_out(data, 0.4, seed).split("train").boxes.labels) == {0, 1, 2}


def test_two_images_are_enough_but_copies_of_one_are_not(labelled):
    assert set(hold_out(labelled({"a.jpg": [0], "b.jpg": [1]}), 0.1).splits) == {"train", "val"}
    with pytest.raises(CrowsightError, match="1 source image"):
        hold_out(labelled({"a.jpg": [0], "a_flip.jpg": [0], "a - Copy.jpg": [0]}), 0.2)


def test_identical_files_stay_together_under_any_name(coco_folder):
    data = coco_folder({"train": {f"IMG_{n}.bmp": [[1, 1, 9, 9]] for n in range(20)}})
    for n in range(10):
        (data / f"train/IMG_{n + 10}.bmp").write_bytes((data / f"train/IMG_{n}.bmp").read_bytes())
    assert sorted(map(sorted, splits_by(split(data), lambda n, _: n % 10))) == [["train"]] * 8 + [["val"]] * 2


def test_the_command_writes_the_splits(cli, coco_folder, tmp_path):
    data = coco_folder({"train": {f"IMG_{n}.png": [[n, 1, 9, 9]] for n in range(10)}})
    assert "between 0 and 1" in cli("split", data, "--out", tmp_path / "out", "--val", 20).err
    assert cli("split", data, "--out", tmp_path / "out", "--test", 0.1).status == 0
    written = load_dataset(tmp_path / "out")
    assert Counter(frame.split for frame in written.frames) == {"train": 7, "val": 2, "test": 1}
    assert len(written.boxes) == 10 and all(frame.path for frame in written.frames)


@pytest.mark.parametrize(
    ("name", "clip"),
    [
        ("drone-cars", lambda _, frame: frame.file_name.rpartition("-")[0]),
        ("hit-uav", lambda _, frame: frame.file_name.rpartition("_")[0]),
        ("visdrone/val-labels", lambda _, frame: frame.file_name[:7]),
        ("seadronessee", lambda index, frame: frame.meta.get("video", index)),
    ],
)
def test_real_clips_stay_whole(real_data, name, clip):
    data = hold_out(load_dataset(real_data / name), 0.2)
    assert all(len(splits) == 1 for splits in splits_by(data, clip))
    assert 0.08 < len(data.split("val")) / len(data) < 0.3


@pytest.mark.parametrize("name", ["{}-photo.jpg", "clip_{}.jpg"])
def test_each_split_gets_objects_where_few_images_have_any(labelled, name):
    data = hold_out(labelled({name.format(n): [0] * (n in (3, 20)) for n in range(30)}), 0.15)
    assert [len(data.split(split).boxes) for split in ("train", "val")] == [1, 1]
    assert len(data.split("val")) < 10
