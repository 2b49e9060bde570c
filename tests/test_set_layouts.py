"""Folders and data sets as they are published."""

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
import toys
from PIL import Image
from sheets import labels_by_shade, pictures, shades, written
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset
from torchvision.datasets import ImageFolder

import hypcbm_nb as hc
from hypcbm_nb.data.load import as_images

pytestmark = pytest.mark.filterwarnings("error::hypcbm_nb.HypCBMWarning")
FOUR = {0: "cat", 1: "dog", 2: "cat", 3: "dog"}


def assert_split_in_two(data):
    assert labels_by_shade(data) == FOUR and [shades(part) for part in data.split()] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/{}", "seg_test/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("train/{}", "eval/{}"),
        ("Training Set/{}", "Validation Set/{}"),
        ("trainset/{}", "testset/{}"),
        ("train2017/{}", "val2017/{}"),
        ("train_images/{}", "test/{}"),
        ("archive/train/{}", "archive/test/{}"),
        ("train/images/{}", "test/images/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_split_folders_by_many_names(tmp_path, train, test):
    names = [f"{part.format(label)}/a.png" for part in (train, test) for label in ("cat", "dog")]
    assert_split_in_two(hc.load_images(pictures(tmp_path, *names)))


@pytest.mark.parametrize(
    "names",
    [
        ("bullet_train/2023/a.png", "test_tube/2024/b.png"),
        ("bullet_train/x/a.png", "freight_train/y/b.png"),
        ("car/a.png", "train/old/b.png"),
        ("car/a.png", "train/c.png"),
    ],
)
def test_classes_that_sound_like_splits(tmp_path, names):
    data = hc.load_images(pictures(tmp_path, *names))
    assert data.classes == [name.split("/")[0] for name in names] and data.splits is None


def test_splits_with_unknown_names_are_refused_and_can_be_named(tmp_path):
    pictures(tmp_path, "A/cat/a.png", "A/dog/a.png", "B/cat/a.png", "B/dog/a.png")
    with pytest.raises(ValueError, match=r"splits={'A': 'train'}"):
        hc.load_images(tmp_path)
    assert_split_in_two(hc.load_images(tmp_path, splits={"A": "train", "B": "test"}))


@pytest.mark.parametrize("above", ["seg_train", "data/train", "images"])
def test_one_folder_above_the_classes(tmp_path, above):
    assert hc.load_images(pictures(tmp_path, f"{above}/cat/a.png", f"{above}/dog/b.png")).classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "names",
    [
        ("pets/cat/a.png", "pets/dog/b.png"),
        ("train/cat/a.png", "extra/cat/b.png"),
        ("cat/a.png", "dog/b.png", "test/cat/c.png"),
        ("cat/a.png", "dog/b.png", "my_validation/cat/c.png", "my_validation/dog/d.png"),
        ("cat/a.png", "dog/b.png", "val/c.png"),
        ("car/a.png", "test/b.png", "train/c.png"),
    ],
)
def test_a_folder_that_may_be_a_split_is_no_class_unless_told(tmp_path, names):
    with pytest.raises(ValueError, match=r"splits={}"):
        hc.load_images(pictures(tmp_path, *names))
    assert hc.load_images(tmp_path, splits={}).classes == sorted({name.split("/")[0] for name in names})
    assert len(as_images(tmp_path)) == len(names)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.jsonl", '{"file_name": "b.png", "label": "dog"}\n{"file_name": "a.png", "label": "cat"}\n'),
        ("metadata.csv", "file_name,label\na.png,cat\nb.png,dog"),
        ("_classes.csv", "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1"),
    ],
)
def test_split_folders_that_each_hold_a_sheet(tmp_path, name, text):
    pictures(tmp_path, "train/a.png", "train/b.png", "valid/a.png", "valid/b.png")
    for part in ("train", "valid"):
        written(tmp_path / part, text, name)
    assert_split_in_two(hc.load_images(tmp_path))
    assert labels_by_shade(hc.load_images(tmp_path / "train")) == {0: "cat", 1: "dog"}


def test_a_sheet_beside_one_folder_of_images_gives_labels_splits_and_groups(tmp_path):
    rows = [f"images/{n}.png,{FOUR[n]},{'train' if n < 2 else 'test'},p{n // 2}" for n in range(4)]
    pictures(tmp_path, *(f"images/{n}.png" for n in range(4)))
    written(tmp_path, "\n".join(["path,label,split,patient", *rows]), "labels.csv")
    assert_split_in_two(data := hc.load_images(tmp_path))
    assert data.groups.tolist() == ["p0", "p0", "p1", "p1"]


def test_split_folders_without_labels_are_no_classes(tmp_path):
    data = hc.load_images(pictures(tmp_path, "train/a.png", "test/b.png"))
    assert data.labels is None and data.splits.tolist() == ["train", "test"]


def test_tiny_imagenet(tmp_path):
    pictures(tmp_path, "train/cat/images/a.JPEG", "train/dog/images/b.JPEG", "val/images/c.JPEG", "val/images/d.JPEG")
    pictures(tmp_path, "test/images/e.JPEG")
    written(tmp_path / "val", "d.JPEG\tdog\t0\t0\t3\t3\nc.JPEG\tcat\t0\t0\t3\t3\n", "val_annotations.txt")
    with pytest.warns(hc.HypCBMWarning, match=r"Skipped 1 .*e\.JPEG': it has no label"):
        assert_split_in_two(hc.load_images(tmp_path))


@pytest.mark.parametrize("column", [[0.5], [b"a hash"]], ids=["numbers", "bytes"])
def test_an_unrelated_parquet_file_does_not_hide_class_folders(tmp_path, column):
    pd.DataFrame({"x": column}).to_parquet(pictures(tmp_path, "cat/a.png", "dog/b.png") / "features.parquet")
    with pytest.warns(hc.HypCBMWarning, match="features.parquet"):
        assert hc.load_images(tmp_path).classes == ["cat", "dog"]


@pytest.fixture
def pets(tmp_path):
    pictures(tmp_path, "one/cat/a.png", "one/dog/b.png", "two/dog/c.png", "one/fox/d.png")
    return tmp_path


def test_joined_and_nested_sets_keep_their_names(pets):
    joined = ConcatDataset([ImageFolder(pets / "one"), ImageFolder(pets / "two")])
    truth = {0: "cat", 1: "dog", 2: "dog", 3: "fox"}
    assert labels_by_shade(hc.load_images(joined)) == labels_by_shade(hc.load_images(DataLoader(joined, 2))) == truth
    nested = Subset(ConcatDataset([Subset(joined, torch.tensor([3, 0])), joined]), [4, 0, -4])
    assert list(labels_by_shade(data := hc.load_images(nested)).items()) == [(3, "fox"), (2, "dog"), (0, "cat")]
    assert data.names[0] == str(pets / "one/fox/d.png")
    with pytest.raises(ValueError, match="others do not"):
        hc.load_images(ConcatDataset([joined, [(np.zeros((4, 4, 3)), 0)]]))


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda target: 2 - target, ["cat", "dog", "fox"]),
        (lambda target: torch.eye(3)[target], ["cat", "dog", "fox"]),
        (lambda target: int(target > 0), [0, 1, 1]),
        (lambda target: "ABC"[target], ["A", "B", "C"]),
    ],
    ids=["renumbers", "one-hot", "merges", "renames"],
)
def test_a_target_transform_never_swaps_names(pets, transform, expected):
    assert hc.load_images(ImageFolder(pets / "one", target_transform=transform)).labels.tolist() == expected


def test_a_filtered_image_folder_and_repeated_names(pets):
    folder = ImageFolder(pets / "one")
    folder.samples, folder.classes = folder.samples[::-1], ["crane", "dog", "crane"]
    with pytest.warns(hc.HypCBMWarning, match="share the names 'crane'"):
        assert labels_by_shade(hc.load_images(folder)) == {3: "crane (2)", 1: "dog", 0: "crane (0)"}


def test_torchvision_imagenette_and_imagenet(tmp_path):
    root = pictures(tmp_path / "imagenette2", "train/n01440764/a.JPEG", "train/n03445777/b.JPEG")
    names = {"n01440764": ("tench", "Tinca tinca"), "n03445777": ("golf ball",)}
    torch.save((names, []), root / "meta.bin")
    for source in (torchvision.datasets.Imagenette(tmp_path), torchvision.datasets.ImageNet(root)):
        assert labels_by_shade(hc.load_images(source)) == {0: "tench", 1: "golf ball"}


def test_hidden_labels_and_streams(model, tmp_path):
    datasets = pytest.importorskip("datasets")
    images = list(map(Image.fromarray, toys.pixels(1)[0]))
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=toys.CLASSES)})
    source = datasets.Dataset.from_dict({"image": images, "label": [0, -1, 2, 3]}, features)
    source.to_parquet(tmp_path / "test.parquet")
    for each in (source, source.to_iterable_dataset(), tmp_path / "test.parquet"):
        assert model.predict(each).tolist() == model.predict(images).tolist()
        with pytest.warns(hc.HypCBMWarning, match="has no label"):
            assert hc.load_images(each).labels.tolist() == ["car", "dog", "truck"]

    class Stream(IterableDataset):
        def __iter__(self):
            return ({"img": image, "label": label} for image, label in zip(images, "abcd", strict=True))

    assert hc.load_images(Stream()).labels.tolist() == list("abcd")


def test_sun397_says_where_to_get_it(tmp_path):
    with pytest.raises(hc.DownloadError, match=r"OpenDataLab.*tanganke/sun397"):
        hc.load_images("sun397", root=tmp_path)
