import io
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
import toys
from PIL import Image, ImageCms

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
    "turned.tif": lambda path: UPRIGHT.rotate(90, expand=True).save(path, tiffinfo={0x0112: 6}),
    # UPRIGHT as `rotated` stores it, encoded by pillow-heif.
    "phone.HEIC": lambda path: shutil.copy(Path(__file__).parent / "fixtures/turned.heic", path),
    "damaged.png": lambda path: UPRIGHT.save(path, exif=b"Exif\0\0not a TIFF header"),
    "damaged.webp": lambda path: UPRIGHT.save(path, exif=b"not a TIFF header", lossless=True),
    "cut.png": lambda path: UPRIGHT.save(path, exif=b"Exif\0\0II*\0"),
    "damaged.jpg": lambda path: UPRIGHT.save(path, exif=b"Exif\0\0not a TIFF header", quality=100),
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


RAMP = np.linspace(0, 255, 48).round().reshape(6, 8)
COLOURS = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


def assert_shows(source, expected):
    (image,) = hc.load_images(source)
    assert np.abs(np.asarray(image, int) - np.atleast_3d(expected)).max() <= 1


@pytest.mark.parametrize(
    ("white", "kind"),
    [(255, "u2"), (1023, "u2"), (4095, "u2"), (16383, "u2"), (255, "i4"), (65535, "i4"), (4095, "i2")]
    + [(white, "f4") for white in (1, 1.0000001, 254.9, 255, 4095)]
    + [(1, "f8"), (1, "f2")],
)
def test_any_depth_gives_the_same_picture(tmp_path, white, kind):
    for expected, layout in ((RAMP, "minisblack"), (COLOURS, "rgb")):
        pixels = (expected * (white / 255)).astype(kind)
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=layout)
        assert_shows([pixels], expected)
        assert_shows(tmp_path / "a.tif", expected)


def test_twelve_bits_in_a_sixteen_bit_png(tmp_path):
    Image.fromarray((RAMP * 4095 / 255).astype("u2")).save(tmp_path / "grey.png")
    assert_shows(tmp_path / "grey.png", RAMP)
    # Pillow cannot write 16-bit colour.
    rows = b"".join(b"\0" + row.tobytes() for row in (COLOURS * 4095 / 255).astype(">u2"))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 8, 6, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    assert_shows(b"\x89PNG\r\n\x1a\n" + b"".join(framed), COLOURS)


def test_a_measurement_in_a_float_tiff_is_stretched_but_a_normalised_array_is_refused(tmp_path):
    Image.fromarray(pixels := (RAMP / 60 - 2).astype("f4")).save(tmp_path / "a.tif")
    assert_shows(tmp_path / "a.tif", RAMP)
    for bad in (pixels, pixels + 2, pixels * np.nan):
        with pytest.raises(ValueError, match="without normalisation"):
            hc.load_images([bad])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_white_drawing_on_transparency_is_seen(tmp_path, mode):
    drawing = Image.new("RGBA", UPRIGHT.size, "white")
    drawing.putalpha(UPRIGHT.convert("L"))
    (drawing.quantize() if mode == "P" else drawing.convert(mode)).save(tmp_path / "a.png")
    assert_shows(tmp_path / "a.png", np.asarray(UPRIGHT))


def test_channels_first():
    planes = COLOURS.transpose(2, 0, 1)
    assert_shows(planes.astype("u1"), COLOURS)
    assert_shows(torch.tensor(planes / 255, dtype=torch.bfloat16), COLOURS)
    for width in (1, 3, 4):
        assert_shows(torch.tensor(planes[..., :width] / 255), COLOURS[:, :width])
    assert len(hc.load_images(planes, ["a", "b", "c"])) == len(hc.load_images(list(planes))) == 3


def test_an_array_with_too_many_pixels_is_refused_from_its_shape():
    # These take no memory, and converting them would take terabytes.
    for huge in (np.broadcast_to(0.5, (10**6, 10**6)), torch.zeros(1, dtype=torch.bfloat16).expand(3, 10**6, 10**6)):
        with pytest.raises(ValueError, match="limit of 170,000,000"):
            hc.load_images(huge)


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    "layout",
    [
        {"photometric": "rgb"},
        {"photometric": "rgb", "extrasamples": ["unspecified"]},
        {"photometric": "minisblack", "planarconfig": "contig"},
        {"photometric": "minisblack", "planarconfig": "separate"},
        {"photometric": "rgb", "planarconfig": "separate"},
    ],
    ids=str,
)
def test_a_fourth_band_is_not_transparency(tmp_path, layout, kind):
    pixels = np.tile(np.array([40, 120, 40, 10], kind), (6, 8, 1))
    planes = np.moveaxis(pixels, 2, 0) if layout.get("planarconfig") == "separate" else pixels
    tifffile.imwrite(tmp_path / "a.tif", planes, **layout)
    for source in (tmp_path / "a.tif", [pixels]):
        assert hc.load_images(source)[0].getpixel((0, 0)) == (40, 120, 40)


def test_true_transparency_in_a_tiff_or_an_array_is_kept(tmp_path):
    transparent(tmp_path / "a.tif")
    for source in (tmp_path / "a.tif", [np.asarray(Image.open(tmp_path / "a.tif"))]):
        assert_shows(source, np.asarray(UPRIGHT))


def test_a_stack_is_refused_but_a_preview_is_no_page(tmp_path):
    for name, what in {"a.tif": "3 pages", "a.gif": "3 frames", "a.png": "3 frames"}.items():
        UPRIGHT.save(tmp_path / name, save_all=True, append_images=[UPRIGHT.rotate(180), UPRIGHT])
        with pytest.raises(ValueError, match=what):
            hc.load_images(tmp_path / name)
    tifffile.imwrite(tmp_path / "b.tif", np.zeros((8, 8, 6), "u1"), photometric="minisblack", planarconfig="contig")
    with pytest.raises(ValueError, match="6 bands"):
        hc.load_images(tmp_path / "b.tif")
    with tifffile.TiffWriter(tmp_path / "c.tif") as file:
        file.write(np.asarray(UPRIGHT))
        file.write(np.asarray(UPRIGHT)[::2, ::2], subfiletype=1)
    assert_shows(tmp_path / "c.tif", np.asarray(UPRIGHT))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp"])
def test_a_colour_profile_is_applied_once(tmp_path, name):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # sRGB with its red and blue primaries exchanged.
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    for profile, colour in ((swapped, (30, 90, 200)), (srgb, (200, 90, 30)), (b"damaged", (200, 90, 30))):
        Image.new("RGB", (8, 8), (200, 90, 30)).save(tmp_path / name, icc_profile=profile, quality=100, lossless=True)
        assert_shows(tmp_path / name, np.reshape(colour, (1, 1, 3)))
        assert_shows([hc.load_images(tmp_path / name)[0]], np.reshape(colour, (1, 1, 3)))


@pytest.mark.parametrize("picture", [RAMP, COLOURS], ids=["grey", "colour"])
def test_a_hot_pixel_darkens_nothing(tmp_path, picture):
    hot = (picture * 4095 / 255).astype("u2")
    hot[3, 3] = 65535
    tifffile.imwrite(tmp_path / "hot.tif", hot, photometric="rgb" if hot.ndim == 3 else "minisblack")
    expected = picture.copy()
    expected[3, 3] = 255
    assert_shows(tmp_path / "hot.tif", expected)
    assert_shows([hot], expected)


@pytest.mark.parametrize("given", ["set", "paths"])
def test_a_set_has_one_scale_and_its_model_keeps_it(tmp_path, given):
    # Each on its own, the dim pictures would be scaled to the brightness of the others.
    noise = np.random.default_rng(0).uniform(0.8, 1, (2, 8, 8, 8))
    for label, top, pictures in zip(("bright", "dim"), (4000, 1000), noise, strict=True):
        (tmp_path / "set" / label).mkdir(parents=True)
        for row, picture in enumerate(pictures):
            Image.fromarray((picture * top).astype("u2")).save(tmp_path / "set" / label / f"{row}.png")
    data, backbone = hc.load_images(tmp_path / "set"), toys.backbone()
    assert np.abs(np.asarray(data[8])[..., 0] - noise[1, 0] * 1000 / 4095 * 255).max() <= 1
    backbone.features(data.names)  # The cache now holds each file at its own scale.
    bank = hc.load_concepts({"bright": ["glare", "white"], "dim": ["shade", "grey"]})
    model = hc.HypCBM(bank, backbone, budget=1, budgets=()).fit(data if given == "set" else data.names, data.labels)
    loaded = hc.load(model.save(tmp_path / "m.safetensors"), backbone=backbone)
    expected = backbone.features([np.asarray(data[8])])
    for dim in ([data.names[8]], hc.load_images(data.names[8:9]), [np.asarray(Image.open(data.names[8]))]):
        assert torch.equal(loaded.bottleneck_.features(dim), expected) and loaded.predict(dim).tolist() == ["dim"]
