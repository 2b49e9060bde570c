"""What must not reach both sides of a split: copies of a photo, and photos of one subject."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw
from sheets import pictures, shades, written
from torch.utils import data as torch_data

import hypcbm_nb as hc
from hypcbm_nb.data import copies
from hypcbm_nb.data.load import as_images

pytestmark = pytest.mark.filterwarnings("error::hypcbm_nb.HypCBMWarning")


def encoded(image, kind="png", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def leaves():
    return [image.reduce(2) for image in hc.load_images("sample-leaves", verify=False)[:48:4]]


COPIES = {
    "exact": encoded,
    "jpeg": lambda image: encoded(image, "jpeg", quality=50),
    "webp": lambda image: encoded(image, "webp"),
    "halved": lambda image: encoded(image.resize((128, 64)), "jpeg"),
    "squeezed": lambda image: encoded(image.resize((224, 224)), "jpeg"),
}


@pytest.mark.parametrize("kind", COPIES)
def test_copies_stay_on_one_side(leaves, kind):
    data = hc.load_images([*map(encoded, leaves), *map(COPIES[kind], leaves)], ["a", "b"] * 12)
    for seed in range(3):
        train, test = ({int(name.split()[1]) % 12 for name in part.names} for part in data.split(1 / 3, seed))
        assert train.isdisjoint(test) and len(test) == 4


def test_copies_are_left_out_of_the_sets_own_test_part(tmp_path, leaves):
    files = {"train/a/0.png": 0, "train/b/1.png": 1, "test/a/0.jpg": 0, "test/a/2.jpg": 2, "test/b/3.jpg": 3}
    for name, row in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        leaves[row].save(tmp_path / name)
    with pytest.warns(hc.HypCBMWarning, match=r"Left out 1 test images .*0\.jpg"):
        train, test = (data := hc.load_images(tmp_path)).split()
    assert len(train) == 2 and [name[-5:] for name in test.names] == ["2.jpg", "3.jpg"]
    assert test.skipped == [(str(tmp_path / "test/a/0.jpg"), "it is a copy of a training image")]
    with pytest.raises(ValueError, match="Every test image is a copy"):
        data[:3].split()


def test_a_copy_joins_two_patients(leaves):
    data = hc.load_images([*leaves[:4], leaves[0].resize((200, 100))], groups=["p", "q", "r", "r", "s"])
    assert pd.factorize(data.units)[0].tolist() == [0, 1, 2, 2, 0]


def test_similar_photos_are_no_copies(leaves):
    assert len(set(hc.load_images("sample-leaves").copies)) == 172
    spotted = leaves[0].copy()
    ImageDraw.Draw(spotted).ellipse((120, 60, 128, 68), "orange")
    assert len(set(hc.load_images([leaves[0], spotted]).copies)) == 2


def test_frames_of_a_fixed_camera_stay_distinct_and_few_are_compared(leaves, monkeypatch):
    frames = np.asarray(leaves[0].reduce(4)) + np.random.default_rng(0).normal(0, 2, (300, 32, 64, 3))
    compared = []
    monkeypatch.setattr(copies, "_difference", lambda *pair: compared.append(pair) or 0)
    data = hc.load_images(list(frames.clip(0, 255).astype("u1")))
    assert len(set(data.copies)) == 300 and not compared


@pytest.fixture
def photos(tmp_path):
    return pictures(tmp_path, "cat/0.png", "cat/1.png", "dog/2.png", "dog/3.png")


def sources(folder, **columns):
    """The four `photos` with `columns`: in a sheet, beside their folders, as Parquet and as records."""
    paths, labels = ["cat/0.png", "cat/1.png", "dog/2.png", "dog/3.png"], ["cat", "cat", "dog", "dog"]
    frame = pd.DataFrame({"file_name": paths, "label": labels} | columns)
    frame.to_csv(file := folder / ".sheet.csv", index=False)
    frame.drop(columns="label").to_csv(folder / "metadata.csv", index=False)
    whole = frame.drop(columns="file_name").assign(image=[(folder / path).read_bytes() for path in paths])
    whole.to_parquet(parquet := folder / ".set.parquet")
    return file, folder, parquet, whole.to_dict("records")


@pytest.mark.parametrize(
    "header", ["patient_no", "case_id", "participant_id", "patient_id", "PatientID", "Subject #", "donor", "animal-nr"]
)
def test_a_subject_column_is_found(photos, header):
    for source in sources(photos, **{header: ["7", "8", "007", "8"]}):
        data = hc.load_images(source)
        assert data.labels.tolist() == ["cat", "cat", "dog", "dog"]
        assert sorted(shades(part) for part in data.split(0.5)) == [[0, 2], [1, 3]]


def test_the_widest_subject_serves_and_a_finding_is_none(photos):
    for source in sources(photos, lesion_id=list("abcd"), patient_no=list("pqpq")):
        assert hc.load_images(source).groups.tolist() == list("pqpq")
    assert all(hc.load_images(source).groups is None for source in sources(photos, case=[0, 0, 1, 1]))
    assert all(hc.load_images(source).groups is None for source in sources(photos, study_id=["S1"] * 4))
    one_hot = written(photos, "path,case,control\ncat/0.png,1,0\ndog/2.png,0,1", ".cases.csv")
    assert hc.load_images(one_hot).labels.tolist() == ["case", "control"]


def test_columns_can_be_named(photos):
    for source in sources(photos, patient=list("abcd"), farm=list("pqpq"), fold=list("ABAB")):
        data = hc.load_images(source, group="farm", split="fold", splits={"A": "train", "B": "test"})
        assert data.groups.tolist() == list("pqpq") and [shades(part) for part in data.split()] == [[0, 2], [1, 3]]
        with pytest.raises(ValueError, match="barn"):
            hc.load_images(source, group="barn")
    (photos / "metadata.csv").unlink()
    with pytest.raises(ValueError, match=r"metadata\.csv"):
        hc.load_images(photos, group="farm")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"is_valid": [False, True, False, True]}, "train val train val"),
        ({"is_test": ["no", "yes", "no", "no"]}, "train test train train"),
        ({"is_training_image": [1, 0, 1, 0]}, "train test train test"),
        ({"is_val": [0, 1, 0, 0], "is_test": [0, 0, 0, 1]}, "train val train test"),
        ({"usage": ["Training", "Test", "Training", "Test"]}, "train test train test"),
    ],
)
def test_a_split_by_other_names(photos, columns, expected):
    for source in sources(photos, **columns):
        assert hc.load_images(source).splits.tolist() == expected.split()


def test_is_valid_on_most_rows_may_mean_usable():
    frame = pd.DataFrame({"path": list("abcdefghij"), "label": "cat", "is_valid": [False] + [True] * 9})
    with pytest.raises(ValueError, match="may mean usable"):
        as_images(frame)
    assert as_images(frame, split="").splits is None
    assert as_images(frame, split="is_valid").splits.tolist() == ["train"] + ["val"] * 9


def test_blank_groups_are_refused_but_can_be_predicted(photos):
    for source in sources(photos, patient=["p", None, "q", "q"]):
        with pytest.raises(ValueError, match=r"1 images have no group.*group=''"):
            hc.load_images(source)
        assert hc.load_images(source, group="").groups is None and len(as_images(source)) == 4


def test_a_sheet_above_split_folders_gives_their_subjects(tmp_path):
    pictures(tmp_path, "train/cat/a.png", "train/dog/b.png", "test/cat/c.png")
    written(tmp_path, "file,patient_id\na.png,1\nb.png,2\nc.png,1", "metadata.csv")
    with pytest.raises(ValueError, match="groups '1' on both sides"):
        hc.load_images(tmp_path).split()


class Odd(torch_data.Sampler):
    def __iter__(self):
        return iter([1, 3, 1])


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"sampler": torch_data.SubsetRandomSampler([5, 1, 4])}, [5, 1, 4]),
        ({"sampler": torch_data.SubsetRandomSampler(torch.tensor([5, 1]))}, [5, 1]),
        ({"batch_sampler": torch_data.BatchSampler(torch_data.SubsetRandomSampler([0, 2, 3]), 2, True)}, [0, 2, 3]),
        ({"sampler": torch_data.WeightedRandomSampler([0, 1, 0, 9, 0, 1], 2)}, [1, 3, 5]),
        ({"sampler": Odd()}, [1, 3]),
        ({"batch_sampler": [[4, 2], [0]]}, [4, 2, 0]),
        ({"shuffle": True, "batch_size": 4, "drop_last": True}, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_a_data_loader_is_what_its_sampler_draws(options, rows):
    items = [(Image.new("RGB", (4, 4), (row, 0, 0)), "abcdef"[row]) for row in range(6)]
    data = hc.load_images(torch_data.DataLoader(items, **options))
    assert shades(data) == rows and data.labels.tolist() == ["abcdef"[row] for row in rows]
