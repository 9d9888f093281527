import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from crowsight.core.card import Bands
from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.images.bands import measure_bands
from crowsight.images.pixels import PAD_VALUE
from crowsight.images.read import RGB, image_size, read_frame, read_image, verify_image

NOISE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_size_and_pixels_are_upright_from_a_path_and_from_pillow(tmp_path, suffix, turn):
    path, exif = tmp_path / f"海 é{suffix}", Image.Exif()
    exif[274] = turn
    Image.fromarray(NOISE).save(path, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    assert image_size(path) == ((96, 128) if turn > 4 else (128, 96))
    for source in (path, str(path), Image.open(path), expected):
        assert np.array_equal(read_image(source, RGB).array, expected)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", ".jpg"), ("L", ".png"), ("P", ".png"), ("CMYK", ".jpg"), ("1", ".bmp")]
)
def test_other_colour_modes_become_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(NOISE).convert(mode).save(path)
    verify_image(path)
    assert np.array_equal(read_image(path, RGB).array, Image.open(path).convert("RGB"))


def test_alpha_is_a_mask_and_the_callers_array_is_left_alone(tmp_path):
    rgba = np.dstack([NOISE, np.full(NOISE.shape[:2], 255, np.uint8)])
    rgba[:10, :, 3] = 0
    for name in ("a.png", "a.tif"):
        Image.fromarray(rgba).save(tmp_path / name)
    for source in (tmp_path / "a.png", tmp_path / "a.tif", Image.fromarray(rgba), rgba):
        array, valid = read_image(source, RGB)
        assert np.array_equal(valid, rgba[..., 3] > 0)
        assert (array[:10] == PAD_VALUE).all() and np.array_equal(array[10:], NOISE[10:])
    assert np.array_equal(rgba[..., :3], NOISE)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_twelve_bits_keep_their_contrast(tmp_path, name, channels):
    path = tmp_path / name
    cv2.imwrite(str(path), NOISE[..., :channels][..., ::-1].astype(np.uint16) * 16)
    for bands in (measure_bands([Frame(name, path)]), None):
        assert np.abs(read_image(path, bands).array.astype(int) - NOISE[..., :channels]).max() <= 1


def test_an_8_bit_photo_does_not_fit_a_16_bit_model():
    with pytest.raises(CrowsightError, match="uint8"):
        read_image(NOISE, Bands(low=(0, 0, 0), high=(4095, 4095, 4095)))


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_truncated_file_is_an_error(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(NOISE).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    for read in (read_image, verify_image):
        with pytest.raises(CrowsightError, match=path.name):
            read(path)


def test_a_hole_in_a_jpeg_is_an_error_but_padding_is_not(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(NOISE).save(path)
    data, expected = path.read_bytes(), read_image(path).array
    path.write_bytes(data[:-2] + bytes(20) + data[-2:])
    assert np.array_equal(read_image(path).array, expected)
    path.write_bytes(data[:2000] + data[4000:])
    for read in (read_image, verify_image):
        with pytest.raises(CrowsightError, match="Corrupt"):
            read(path)


def test_a_huge_header_has_a_size_but_is_not_decoded(tmp_path):
    path = tmp_path / "huge.png"
    Image.fromarray(NOISE).save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 90_000, 80_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert image_size(path) == (90_000, 80_000)
    with pytest.raises(CrowsightError, match="at most"):
        read_image(path)


def test_pixels_must_have_the_declared_size(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with pytest.raises(CrowsightError, match="EXIF"):
        read_frame(Frame("a.png", tmp_path / "a.png", 96, 128))


@pytest.mark.parametrize("array", [NOISE.transpose(2, 0, 1), NOISE[None], NOISE[:0]])
def test_an_array_of_another_shape_is_refused(array):
    with pytest.raises(CrowsightError, match="height, width, channels"):
        read_image(array, RGB)
