import io
import struct
import zlib

import numpy as np
import pytest
import toys
from PIL import Image

import hypcbm_nb as hc

UPRIGHT = Image.fromarray(np.kron([[0, 255], [255, 255]], np.ones((16, 24))).astype(np.uint8)).convert("RGB")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    UPRIGHT.rotate(90, expand=True).save(path, exif=exif, quality=100)


def transparent(path):
    black = Image.new("RGBA", UPRIGHT.size)
    black.putalpha(UPRIGHT.convert("L").point(lambda value: 255 - value))
    black.save(path)


WRITERS = {
    "phone.JPG": rotated,
    "grey.png": UPRIGHT.convert("L").save,
    "palette.gif": UPRIGHT.convert("P").save,
    "alpha.png": transparent,
    "print.jpeg": lambda path: UPRIGHT.convert("CMYK").save(path, quality=100),
    "web.webp": lambda path: UPRIGHT.save(path, lossless=True),
    "scan.TIFF": UPRIGHT.save,
    "Käfer 蝶.bmp": UPRIGHT.save,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_same_picture(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (image,) = hc.load_images(tmp_path)
    assert image.mode == "RGB" and np.abs(np.asarray(image, int) - np.asarray(UPRIGHT)).mean() < 1


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path, suffix):
    Image.fromarray(np.array([[0, 128 * 257, 65535]], np.uint16)).save(tmp_path / f"deep.{suffix}")
    assert np.asarray(hc.load_images(tmp_path)[0])[0, :, 0].tolist() == [0, 128, 255]


def test_litter_is_ignored_and_nested_folders_and_links_are_followed(tmp_path):
    root = tmp_path / "photos"
    for name in ["cat/a.png", "cat/2024/b.png", "cat/._a.png", "__MACOSX/cat/a.png", ".ipynb_checkpoints/a.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        UPRIGHT.save(root / name)
    (root / "cat/Thumbs.db").write_text("x")
    (tmp_path / "elsewhere").mkdir()
    UPRIGHT.save(tmp_path / "elsewhere/c.png")
    (root / "chien à").symlink_to(tmp_path / "elsewhere")
    (root / "cat/loop").symlink_to(root)
    data = hc.load_images(root)
    assert data.labels.tolist() == ["cat", "cat", "chien à"] and data.skipped == []


def test_bad_files_are_listed_and_labels_stay_aligned(tmp_path):
    root = toys.write_folder(tmp_path, toys.images(2))
    buffer = io.BytesIO()
    Image.effect_noise((200, 200), 50).save(buffer, "jpeg")
    bad = {"cut.jpg": buffer.getvalue()[:5000], "empty.png": b"", "page.jpg": b"<html>", "notes.txt": b"x"}
    for name, content in bad.items():
        (root / "cat" / name).write_bytes(content)
    with pytest.warns(hc.HypCBMWarning, match="Skipped 4"):
        data = hc.load_images(root)
    reasons = {name.split("/")[-1]: reason for name, reason in data.skipped}
    assert "truncated" in reasons["cut.jpg"] and "empty" in reasons["empty.png"] and "format" in reasons["page.jpg"]
    assert len(data) == 8 and [name.split("/")[-2] for name in data.names] == data.labels.tolist()


def test_a_bad_file_never_shifts_predictions(tmp_path, model):
    paths = hc.load_images(toys.write_folder(tmp_path, toys.images(2))).names
    (tmp_path / "bad.png").write_bytes(b"no")
    mixed, expected = [*paths[:3], tmp_path / "bad.png", *paths[3:], "gone.png"], model.predict(paths).tolist()
    with pytest.raises(hc.UnreadableImageError, match=r"bad\.png"):
        model.predict(mixed)
    assert model.predict(mixed, on_error="missing").tolist() == [*expected[:3], None, *expected[3:], None]
    assert np.isnan(model.predict_proba(["gone.png"], on_error="missing")).all()


@pytest.mark.parametrize("side", [13_100, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    buffer = io.BytesIO()
    UPRIGHT.save(buffer, "png")
    header = b"IHDR" + struct.pack(">II", side, side) + buffer.getvalue()[24:29]
    content = buffer.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + buffer.getvalue()[33:]
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(ValueError, match="limit of 170,000,000"):
        hc.load_images(tmp_path)
