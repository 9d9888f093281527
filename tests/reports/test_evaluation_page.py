import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from crowsight import Boxes, Dataset, Frame, compare, evaluate

NAMES = ("<script>document.title='broken'</script>", '_"><img src=x> $\\frac{$ {{ 7*7 }} 船\x07')
FILE_NAME = "javascript:x \"<b>&#?'.png"
# Added to a copy of the page, to report what the browser made of it.
PROBE = """<script>addEventListener("load", () => { document.title = [
  document.title, document.scripts.length - 1, [...document.images].filter(image => !image.naturalWidth).length,
  document.documentElement.scrollWidth > innerWidth, document.querySelector("a").protocol,
].join("|") })</script>"""


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)).save(folder / FILE_NAME)
    frames = [Frame(FILE_NAME, folder / FILE_NAME, 160, 120), Frame("gone.png", folder / "gone.png", 160, 120)]
    corners = np.array([(0, 0, 10, 10), (40, 40, 50, 50), (150, 110, 160, 120), (70, 5, 90, 25), (5, 5, 15, 15)])
    truth = Dataset(frames, Boxes(corners, [0, 1, 0, 1, 0], names=NAMES), [0, 0, 0, 0, 1])
    detected = Boxes([*corners[:2], (100, 60, 110, 70), corners[3]], [0, 0, 1, 1], [0.6, 0.7, 0.9, 0.5], names=NAMES)
    found = Dataset(frames, detected, [0, 0, 0, 0])
    evaluate(truth, found, report=folder / "report.html")
    return folder, truth, found


def test_the_report_opens_with_the_problems_and_needs_no_other_file(scene):
    page = (scene[0] / "report.html").read_text()
    assert re.search("<h2>(.*?)<", page)[1] == "The costliest problems"
    assert re.findall(r"<li><strong>([\w ]+):", page) == ["Wrong class", "Missed objects", "False alarms"]
    assert set(re.findall(r'<img src="([^,]*),', page)) == {"data:image/svg+xml;base64", "data:image/jpeg;base64"}
    assert page.count("image/jpeg") == 3  # One miss and two false alarms; the other miss has no image.
    assert "<script" not in page


def test_a_browser_shows_hostile_names_as_text(scene, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    # Without its content policy, only escaping protects the page.
    page = re.sub("<meta http-equiv.*>", "", (scene[0] / "report.html").read_text())
    (tmp_path / "probed.html").write_text(page + PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, (tmp_path / "probed.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert re.search("<title>(.*)</title>", shown)[1] == "Evaluation of results|0|0|false|file:"
    assert html.escape(NAMES[0], quote=False) in shown
    assert html.escape(FILE_NAME, quote=False) in shown


def test_the_report_stays_small_for_10000_images(scene):
    folder, truth, found = scene
    frames = [replace(truth.frames[0], file_name=f"{index}.png") for index in range(10_000)]
    truth, found = (replace(each.select([0] * 10_000), frames=frames) for each in (truth, found))
    evaluate(truth, found, report=folder / "large.html")
    assert (folder / "large.html").stat().st_size < 3e6


def test_reports_survive_perfect_and_empty_results(scene):
    folder, truth, found = scene
    nothing = found.select_boxes(np.zeros(4, bool))
    evaluate(truth, nothing, report=folder / "nothing.html")
    assert "Missed objects: 1.000" in (folder / "nothing.html").read_text()
    compare(truth, {NAMES[0]: truth, NAMES[1]: nothing}, resamples=100, report=folder / "both.html")
    page = (folder / "both.html").read_text()
    assert "No type of error" in page
    assert "too few images to tell" in page
    assert "<script" not in page
