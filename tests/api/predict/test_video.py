import json
from pathlib import Path

import av
import pytest

from crowsight.images.video import read_video


def film(survey, name, count=12, codec="libx264", options=None, turn=0):
    with av.open(name, "w", options=options or {}) as container:
        stream = container.add_stream(codec, 10, width=96, height=64, pix_fmt="yuv420p")
        if turn:
            stream.set_display_rotation(turn)
        for index in range(count):
            left = 2 * (index % 30)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(survey.scene([(left, 8, left + 16, 24)]), "rgb24")))
        container.mux(stream.encode())


def test_frames_have_numbers_and_times_and_come_back_as_a_video(survey):
    film(survey, "clip.mov")
    rows = survey.rows("clip.mov", "--draw", "out")
    assert [(row["frame"], row["seconds"], row["image_id"]) for row in rows] == [(i, i / 10, i + 1) for i in range(12)]
    assert [row["bbox"][0] for row in rows] == pytest.approx(range(0, 24, 2), abs=1)
    assert [frame.seconds for frame in read_video(Path("out/clip.mov.mp4"))] == [i / 10 for i in range(12)]


def test_a_turned_video_is_upright(survey):
    film(survey, "clip.mp4", count=1, turn=90)
    assert survey.rows("clip.mp4")[0]["bbox"] == pytest.approx([8, 80, 16, 16], abs=1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_last_frame_that_is_held_is_no_cut(survey, name):
    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", 10, width=96, height=64)
        (packet,) = stream.encode(av.VideoFrame.from_ndarray(survey.scene([]), "rgb24")) + stream.encode()
        packet.duration = 30
        container.mux(packet)
    assert len(list(read_video(Path(name)))) == 1


def test_a_stopped_video_resumes_at_its_frame(survey):
    film(survey, "clip.mp4")
    survey.network.dies_at = 5
    assert survey("clip.mp4", "--out", "found.json").status != 0
    survey.network.dies_at = None
    assert [row["frame"] for row in survey.rows("clip.mp4")] == list(range(12)) and survey.network.calls == 12


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.mp4", "libx264", {"movflags": "faststart"}), ("a.mkv", "mpeg4", {}), ("a.avi", "mpeg4", {})],
)
def test_a_cut_video_keeps_its_sound_frames_and_is_reported(survey, name, codec, options):
    film(survey, name, 120, codec, options)
    assert len(survey.rows(name)) == 120
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 3 // 4])
    outcome = survey(name, "--out", "cut.json", "--draw", "out")
    assert outcome.status == 1 and f"{name} is not a readable video" in outcome.err
    assert 0 < len(json.loads(Path("cut.json").read_text())) < 120
