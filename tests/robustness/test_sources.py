"""A dataset as users have it: not theirs to change, and with faulty boxes."""

import json
import math

import crowsight
from crowsight.scenes.write import write_scenes


def test_a_read_only_dataset_with_faulty_boxes_goes_through_every_command_unchanged(cli, tmp_path):
    data, run = write_scenes(tmp_path / "data", train=2, val=1, size=(160, 128)), tmp_path / "run"
    for file in data.glob("annotations/*.json"):
        labels = json.loads(file.read_text())
        for bbox in ([5, 5, 0, 0], [40, 40, -9, -9], [150, 120, 40, 40], [900, 900, 9, 9]):
            labels["annotations"].append(
                labels["annotations"][0] | {"bbox": bbox, "id": len(labels["annotations"]) + 1}
            )
        file.write_text(json.dumps(labels))
    paths = [data, *data.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = [path.stat().st_mtime_ns for path in paths]  # A folder's time changes with any new file, even for root.

    rows = []
    crowsight.train(data, run, epochs=1, tile_size=96, device="cpu", fast_path=False, callback=rows.append)
    assert math.isfinite(rows[0]["loss"]) and 0 <= rows[0]["AP"] <= 1
    assert cli("check", data).out.count("instances_train.json") >= 4
    for command in (
        ("stats", data, "--report", tmp_path / "stats.html"),
        ("tile", data, "--out", tmp_path / "tiles"),
        ("predict", run, data, "--out", tmp_path / "found.json", "--draw", tmp_path / "pictures"),
        ("eval", data, "--results", tmp_path / "found.json"),
    ):
        assert cli(*command).status == 0
    assert [path.stat().st_mtime_ns for path in paths] == before
    for path in paths:
        path.chmod(0o755)
