import json
import struct

import numpy as np
import pytest
import torch

import crowsight
from crowsight.core.darknet_files import find_cfg, is_darknet
from crowsight.core.errors import CrowsightError
from crowsight.models.darknet.cfg import parse_cfg
from crowsight.models.darknet.load import cfg_options, load_darknet, load_darknet_into
from crowsight.models.darknet.weights import fitting_sizes
from crowsight.models.detector import Blueprint
from crowsight.models.registry import build
from crowsight.models.store import load_detector, save_detector
from crowsight.models.yolo import family

CFG = """[net]
width=64
height=32
[convolutional]
batch_normalize=1
filters=4
size=3
stride=2
pad=1
activation=leaky
[maxpool]
size=2
stride=2
[convolutional]
filters=2
size=1
activation=mish
[shortcut]
from=-2
[convolutional]
filters=7
activation=linear
[yolo]
mask=1
anchors=5,6, 10,12
classes=2
"""
FIRST, ALL = 4 * 4 + 4 * 27, 4 * 4 + 4 * 27 + 2 + 8 + 7 + 14
HEADER = struct.pack("<3iq", 0, 2, 5, 64)


def values(count):
    return (np.arange(1, count + 1) / 100).astype("<f4").tobytes()


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    (tmp_path / "pets.names").write_text("cat\nguinea pig\n")
    (tmp_path / "net.weights").write_bytes(HEADER + values(ALL))
    return tmp_path / "net.weights"


@pytest.mark.parametrize("header", [HEADER, struct.pack("<4i", 0, 1, 0, 64)], ids=["new", "old"])
def test_values_land_in_darknets_order(weights, header):
    weights.write_bytes(header + values(ALL))
    detector, card = load_darknet(weights)
    first, last = detector.network.layers[0], detector.network.layers[4]
    order = [first.norm.bias, first.norm.weight, first.norm.running_mean, first.norm.running_var, first.conv.weight]
    assert [round(100 * tensor.flatten()[0].item()) for tensor in order] == [1, 5, 9, 13, 17]
    assert round(100 * last.conv.weight[-1, -1].item()) == ALL
    assert (card.names, card.resize.stretch) == (("cat", "guinea pig"), (64, 32))


def test_files_as_windows_saves_them_read_alike(weights):
    expected = load_darknet(weights)
    untidy = CFG.replace("=", " = ").replace("[yolo]", "\n# the head\n; of it\n[YOLO]").replace("10,12", "10,12, # px")
    weights.with_suffix(".cfg").write_text(untidy, encoding="utf-8-sig", newline="\r\n")
    weights.with_name("pets.names").write_text("cat \n\nguinea pig\n\n", encoding="utf-8-sig", newline="\r\n")
    detector, card = load_darknet(weights)
    assert (detector.architecture, card.names) == (expected[0].architecture, expected[1].names)


def test_a_saved_model_needs_none_of_the_darknet_files(weights, tmp_path):
    detector, card = load_darknet(weights)
    save_detector(tmp_path / "model.safetensors", detector, card)
    weights.with_suffix(".cfg").unlink()
    again, _ = load_detector(tmp_path / "model.safetensors")
    images, none = 255 * torch.rand(1, 3, 8, 12), torch.tensor(0.0)
    assert torch.equal(again.decode(again(images), none), detector.decode(detector(images), none))


def test_new_coordinates_are_decoded_from_squashed_outputs():
    text = CFG.replace("activation=linear", "activation=logistic") + "new_coords=1\nscale_x_y=2\n"
    detector = build("darknet", Blueprint(2, options={"cfg": text}))
    three_quarters = torch.full((1, 7, 1, 1), np.log(3))
    centre, sides = 4 * (2 * 0.75 - 0.5), np.array([10, 12]) * 1.5**2
    expected = [*(centre - sides / 2), *(centre + sides / 2), 0.75**2, 0, 0]
    assert detector.decode([three_quarters], torch.tensor(0.0))[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start like"),
        (b"<!DOCTYPE html><html>Not found</html>", "does not start like"),
        (HEADER + values(ALL)[:-6], "truncated"),
        (HEADER + values(ALL + 1), "another network"),
        (HEADER + values(FIRST), "only 1 of the 3 convolutions"),
        (HEADER + np.full(ALL, np.nan, "<f4").tobytes(), "impossible values"),
    ],
    ids=["empty", "web page", "short", "long", "backbone", "diverged"],
)
def test_a_wrong_weights_file_is_named(weights, content, message):
    weights.write_bytes(content)
    with pytest.raises(CrowsightError, match=rf"net\.weights.*{message}"):
        load_darknet(weights)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[maxpool]", "[reorg]", r"line 11: \[reorg\] is a layer that Crowsight does not know"),
        ("mish", "selu", "line 14.*activation=selu"),
        ("from=-2", "from=3", "only read earlier layers"),
        ("from=-2", "from=0", "strides"),
        ("filters=7", "filters=255", "needs filters=7"),
        ("filters=4", "filters=four", "filters=four"),
        ("filters=4", "filters=4\ngroups=2", "2 groups"),
        ("32\n[convolutional]", "32\nchannels=9999\n[convolutional]\nfilters=60000", "past the limit"),
        ("size=2", "size=65535", "between 1 and 64"),
        ("stride=2", "stride=65536", "from 1 to 256"),
        ("pad=1", "pad=0", "shifts the map"),
        ("pad=1", "xnor=1", "xnor=1"),
        ("mask=1", "mask=2", "only anchors 0 to 1"),
        ("10,12", "10", "pairs"),
        ("[yolo]", "[dropout]", r"no \[yolo\] layer"),
        ("[net]", "hello", "line 1: found 'hello'"),
    ],
)
def test_a_wrong_cfg_is_named_with_its_line(weights, old, new, message):
    weights.with_suffix(".cfg").write_text(CFG.replace(old, new))
    with pytest.raises(CrowsightError, match=rf"net\.cfg.*{message}"):
        load_darknet(weights)


def test_the_names_must_be_unambiguous(weights):
    weights.with_name("coco.names").write_text("a\nb\nc\n")
    assert load_darknet(weights)[1].names == ("cat", "guinea pig")
    weights.with_name("boats.names").write_text("ferry\nyacht\n")
    with pytest.raises(CrowsightError, match=r"boats\.names has 2 names.*net\.names"):
        load_darknet(weights)
    weights.with_suffix(".names").write_text("x\ny\n")
    assert load_darknet(weights)[1].names == ("x", "y")


def test_snapshots_and_backbones_find_their_cfg(weights):
    for name in ("net_best.weights", "NET_2000.WEIGHTS", "net.conv.15"):
        assert is_darknet(weights.with_name(name))
        assert find_cfg(weights.with_name(name)) == weights.with_suffix(".cfg")
    with pytest.raises(CrowsightError, match=r"other\.cfg"):
        load_darknet(weights.rename(weights.with_name("other.weights")))


@pytest.mark.parametrize("bands", [3, 1])
def test_a_backbone_fills_the_first_layers(weights, bands, narrow):
    weights.write_bytes(HEADER + values(FIRST))
    detector = build("darknet", Blueprint(5, bands, options=cfg_options(weights.with_suffix(".cfg"))))
    load_darknet_into(detector, weights)
    assert detector.network.layers[0].conv.weight.sum().item() == pytest.approx(sum(range(17, FIRST + 1)) / 100)
    for other, message in (("resnet", "only YOLO"), ("yolov3", "another network")):
        weights.write_bytes(HEADER + values(FIRST + 1))
        with pytest.raises(CrowsightError, match=message):
            load_darknet_into(narrow(other), weights)


@pytest.mark.parametrize(
    ("architecture", "whole", "backbones"),
    [
        (family.yolov3, 248_007_048, {162_482_580}),
        (family.yolov3_tiny, 35_434_956, set()),
        (family.yolov4, 257_717_640, {170_038_676}),
        (family.yolov4_tiny, 24_251_276, set()),
    ],
)
def test_published_files_have_the_size_that_the_family_needs(weights, architecture, whole, backbones):
    sizes = fitting_sizes(weights, architecture().nodes())
    assert sizes[-1] == whole
    assert backbones <= set(sizes)


@pytest.mark.parametrize("name", ["yolov3", "yolov3-tiny", "yolov4", "yolov4-tiny"])
def test_the_family_equals_the_published_cfg(name, real_data):
    published = parse_cfg((real_data / "darknet" / f"{name}.cfg").read_text(), name)
    assert getattr(family, name.replace("-", "_"))() == published


def test_published_weights_find_what_opencv_finds(real_data):
    folder = real_data / "darknet"
    model = crowsight.load_model(folder / "yolo-fastest-1.1.weights", device="cpu")
    expected = json.loads((folder / "dog.expected.json").read_text())
    found = model.predict(folder / "dog.jpg")
    assert [found.names[label] for label in found.labels] == [row["name"] for row in expected]
    assert found.scores == pytest.approx([row["score"] for row in expected], abs=0.005)
    boxes = np.hstack([found.xyxy[:, :2], found.sides])
    assert boxes == pytest.approx(np.array([row["bbox"] for row in expected]), abs=1)
    assert crowsight.evaluate(real_data / "coco", model).scores.AP50 > 0.24
