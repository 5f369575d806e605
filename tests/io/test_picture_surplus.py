"""JPEG and GIF headers that declare fewer pixels than their files hold."""

import numpy as np
import pytest
from PIL import Image

from segattn.io import read_volume
from tests.io.builders import refusal

NOISE = np.random.default_rng(0).integers(0, 256, (64, 48), np.uint8)


@pytest.mark.parametrize(("suffix", "marker", "at"), [(".jpg", b"\xff\xc0", 6), (".gif", b",\0\0\0\0\x30\0", 7)])
def test_rows_that_the_header_leaves_out_are_refused(tmp_path, suffix, marker, at):
    Image.fromarray(NOISE).save(path := tmp_path / f"a{suffix}")
    assert read_volume(path).array.shape == (1, 48, 64, 1)
    data = bytearray(path.read_bytes())
    data[data.index(marker) + at] -= 16
    path.write_bytes(data)
    assert "more pixels" in refusal(read_volume, path)


@pytest.mark.parametrize("options", [{"quality": 5}, {"quality": 100}, {"progressive": True}, {"optimize": True}])
@pytest.mark.parametrize("pixels", [NOISE, NOISE[:17, :1], NOISE[:1], NOISE // 128 * 255, NOISE * 0, NOISE | 255])
@pytest.mark.parametrize("padding", [b"", b"abc", bytes(999)])
def test_a_whole_jpeg_is_read_even_with_padding(tmp_path, pixels, options, padding):
    Image.fromarray(pixels).convert("RGB").save(path := tmp_path / "a.jpg", **options)
    path.write_bytes(path.read_bytes()[:-2] + padding + b"\xff\xd9")
    assert read_volume(path).array.shape[1:3] == pixels.T.shape
