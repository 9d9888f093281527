import re
from pathlib import Path

from crowsight.scenes.write import write_scenes


def test_the_torchvision_example_trains_from_spawned_workers(tmp_path, start_program, capfd):
    guide = (Path(__file__).parents[2] / "docs" / "other-trainers.md").read_text()
    scenes = write_scenes(tmp_path / "scenes", train=1, val=1, size=(400, 320))
    program = start_program(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], scenes)
    errors = program.communicate(timeout=300)[1]
    assert program.returncode == 0, errors
    assert re.fullmatch(r"loss \d+\.\d+\n", capfd.readouterr().out)
