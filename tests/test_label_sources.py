"""Labels that could be misread, and the label files of other tools."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from sheets import labels_by_shade, pictures, shades, workbook, written
from torchvision.datasets import ImageFolder

import hypcbm_nb as hc
from hypcbm_nb.common.tables import read_table
from hypcbm_nb.data.load import as_images

pytestmark = pytest.mark.filterwarnings("error::hypcbm_nb.HypCBMWarning", "ignore:Skipped")
PETS = {0: "cat", 1: "dog"}


def test_an_image_folder_with_its_own_numbers_keeps_its_names(tmp_path):
    numbers = {"good": 0, "defect": 1}

    class Numbered(ImageFolder):
        def find_classes(self, directory):
            return sorted(numbers), numbers

    changed_later = ImageFolder(pictures(tmp_path, "defect/a.png", "good/b.png"))
    changed_later.class_to_idx = numbers
    for source in (Numbered(tmp_path), changed_later):
        assert labels_by_shade(hc.load_images(source)) == {0: "defect", 1: "good"}
    numbers = {"good": 0, "defect": 7, "dent": 7}
    merged = hc.load_images(Numbered(pictures(tmp_path, "defect/a.png", "good/b.png", "dent/c.png")))
    assert labels_by_shade(merged) == {0: "defect or dent", 1: "good", 2: "defect or dent"}


@pytest.mark.parametrize(
    "others",
    [
        ["rejects/x.png"],
        ["images/a/x.png", "images/b/y"],
        ["cat/x.png", "dog/y.png"],
        ["train/cat/x.png", "test/cat/y.png", "more/z.png"],
    ],
)
def test_every_photo_under_a_folder_is_predicted(tmp_path, model, others):
    pictures(tmp_path, *(f"{row}.png" for row in range(6)), *others)
    written(tmp_path, "All rights reserved.", "LICENSE")
    assert sorted(shades(as_images(tmp_path))) == list(range(6 + len(others)))
    assert len(model.predict(tmp_path)) == 6 + len(others)


def photos_and_masks(root, photo, mask, flat=True):
    drawn = Image.new("L", (96, 96))
    ImageDraw.Draw(drawn).ellipse((20, 20, 60, 70), 255)
    for label, image in zip(("cat", "dog"), hc.load_images("sample-photos", verify=False), strict=False):
        for name, picture in ((photo, image.reduce(4)), (mask, drawn if flat else image.reduce(3))):
            (file := root / name.format(label)).parent.mkdir(parents=True, exist_ok=True)
            picture.save(file)
    return root


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/a (1).png", "{}/a (1)_mask.png"),
        ("{}/a (1).png", "{}/a (1)_mask_1.png"),
        ("{}/ISIC_1.jpg", "{}/ISIC_1_Segmentation.png"),
        ("{}/a.jpg", "{}/mask-a.jpg"),
        ("{}/images/a.png", "{}/masks/a.png"),
        ("{0}/{0}.jpg", "ground_truth/{}.png"),
    ],
)
def test_masks_are_not_photos(tmp_path, photo, mask):
    data = hc.load_images(photos_and_masks(tmp_path, photo, mask))
    assert data.names == [str(tmp_path / photo.format(label)) for label in ("cat", "dog")]
    assert data.classes == ["cat", "dog"] and all("mask" in reason for _, reason in data.skipped)


@pytest.mark.parametrize(("photo", "other"), [("{}/a.png", "{}/a_mask.png"), ("face/{}.png", "mask/{}.png")])
def test_photos_of_masks_are_photos(tmp_path, photo, other):
    assert len(hc.load_images(photos_and_masks(tmp_path, photo, other, flat=False))) == 4


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled", "to label"])
def test_a_name_for_no_label_is_no_class(tmp_path, name):
    root = pictures(tmp_path / "set", "cat/a.png", "dog/b.png", f"{name}/c.png")
    paths = ["set/cat/a.png", "set/dog/b.png", f"set/{name}/c.png"]
    column = pd.DataFrame({"path": paths, "label": ["cat", "dog", name]})
    one_hot = pd.DataFrame({"path": paths, "cat": [1, 0, 0], "dog": [0, 1, 0], name: [0, 0, 1]})
    for source in (root, ImageFolder(root), column, one_hot):
        assert labels_by_shade(hc.load_images(source, root=tmp_path)) == PETS
        assert len(as_images(source, tmp_path)) == 3


@pytest.mark.parametrize(
    "labels",
    [
        ["scab", "rust", "scab rust", "rust scab"],
        ["scab", "rust", "scab rust", "healthy"],
        ["healthy", "healthy", "scab rust", "rust scab"],
        ["leaf spot", "rust", "rust, leaf spot", "rust"],
        ["scab", "scab", "scab|rust", "healthy"],
        ["cat", "cat", '{"choices": ["scab", "rust"]}', "cat"],
        ["['cat']", "['cat']", "['scab', 'rust']", "[]"],
        [["cat"], ["cat"], ["scab", "rust"], ["cat"]],
    ],
    ids=str,
)
def test_several_labels_to_a_photo_are_refused(tmp_path, labels):
    frame = pd.DataFrame({"path": [f"{row}.png" for row in range(4)], "label": labels})
    pictures(tmp_path, *frame["path"])
    frame.to_json(tmp_path / ".list.json", orient="records")
    frame.to_json(tmp_path / "metadata.jsonl", orient="records", lines=True)
    frame.assign(image=(tmp_path / "0.png").read_bytes()).to_parquet(tmp_path / ".set.parquet")
    for source in (frame, tmp_path / ".list.json", tmp_path, tmp_path / ".set.parquet"):
        with pytest.raises(ValueError, match="several labels to a photo"):
            hc.load_images(source, root=tmp_path)
        assert len(as_images(source, tmp_path)) == 4


def test_names_of_several_words_are_one_label(tmp_path):
    labels = ["lion", "sea lion", "maillot", "maillot, tank suit", "rust", "scab", "rust-scab"]
    frame = pd.DataFrame({"path": [f"{row}.png" for row in range(7)], "label": labels})
    assert hc.load_images(frame, root=pictures(tmp_path, *frame["path"])).labels.tolist() == labels


@pytest.mark.parametrize(
    ("folders", "header", "cells", "expected"),
    [
        (("day1", "day2"), "label", ("cat", "dog", "cat"), "cat dog cat"),
        (("day1", "day2"), "diagnosis", ("cat", "cat", "dog"), "cat cat dog"),
        (("north", "south"), "class", ("cat", "dog", "cat"), "cat dog cat"),
        (("cat", "dog"), "label", ("0", "0", "1"), "cat cat dog"),
        (("cat", "dog"), "label", ("Cat", "", "Cat"), "cat cat cat"),
        (("cat", "dog"), "age", ("3", "4", "5"), "cat cat dog"),
    ],
)
def test_a_sheet_beside_several_folders(tmp_path, folders, header, cells, expected):
    names = [f"{folders[0]}/a.png", f"{folders[0]}/b.png", f"{folders[1]}/c.png"]
    pd.DataFrame({"file_name": names, header: cells}).to_csv(pictures(tmp_path, *names) / "metadata.csv", index=False)
    assert hc.load_images(tmp_path).labels.tolist() == expected.split()


def test_a_sheet_in_each_folder(tmp_path):
    pictures(tmp_path, "day1/a.png", "day2/a.png")
    for folder, label in zip(("day1", "day2"), PETS.values(), strict=True):
        written(tmp_path / folder, f"file_name,label\na.png,{label}", "metadata.csv")
    assert labels_by_shade(hc.load_images(tmp_path)) == PETS


def test_folders_and_a_column_that_could_both_be_the_classes(tmp_path):
    pictures(tmp_path, "healthy/a.png", "healthy/b.png", "sick/c.png")
    written(tmp_path, "file_name,species\na.png,oak\nb.png,elm\nc.png,oak", "metadata.csv")
    with pytest.raises(ValueError, match=r"label='species' .* label=''"):
        hc.load_images(tmp_path)
    assert hc.load_images(tmp_path, label="species").labels.tolist() == ["oak", "elm", "oak"]
    assert hc.load_images(tmp_path, label="").labels.tolist() == ["healthy", "healthy", "sick"]


def test_a_misspelled_test_class_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'cats' .* If it is 'cat'"):
        hc.load_images(pictures(tmp_path, "train/cat/a.png", "train/dog/b.png", "test/cats/c.png", "test/dog/d.png"))


def test_splits_inside_only_some_classes(tmp_path):
    data = hc.load_images(pictures(tmp_path, "cat/test/a.png", "cat/train/b.png", "dog/train/c.png"))
    assert [shades(part) for part in data.split()] == [[1, 2], [0]]


@pytest.mark.parametrize("between", [" ", "  ", "\t", ",", ";", ", "])
@pytest.mark.parametrize("name", ["train.txt", "list.csv"])
def test_a_list_without_a_header(tmp_path, between, name):
    pictures(tmp_path, "my pets/a v1.2 (1).png", "b.PNG")
    file = written(tmp_path, f"my pets/a v1.2 (1).png{between}sea lion\r\n\r\nb.PNG{between}0\r\n", name)
    assert labels_by_shade(hc.load_images(file)) == {0: "sea lion", 1: "0"}
    with pytest.raises(ValueError, match=r"Line 1 .* no header"):
        hc.load_images(written(tmp_path, between.join(["b.PNG", "0", "1"]), name))


@pytest.mark.parametrize("cells", [("site\\1", "site\\2"), ("site/1/", "site/2/"), ("site/1/a.png", "site/2/a.png")])
def test_a_file_and_its_folder_in_two_columns(tmp_path, cells):
    pictures(tmp_path, "site/1/a.png", "site/2/a.png")
    file = written(tmp_path, "File,RelativePath,Species,collar\na.png,{},cat,1\na.png,{},dog,0".format(*cells))
    data = hc.load_images(file, annotations=file)
    assert labels_by_shade(data) == PETS and data.annotations.to_dict("list") == {"collar": [1, 0]}


@pytest.mark.parametrize(
    "content",
    [
        {"classes": ["dog", "cat"], "labels": {"a": 1, "b": 0, "c": None}},
        {"classes": None, "labels": {"a": "cat", "b": ["dog"]}},
        {"classes": ["cat", "dog"], "labels": {"a": {"label": 0, "confidence": 0.9}, "b": {"label": 1}}},
        {"classes": ["dog", "cat"], "labels": {"a": 1.0, "b": "0"}},
        {"data/a.png": "cat", "data/b.jpg": "dog"},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_fiftyone(tmp_path, content, indent):
    pictures(tmp_path, "data/a.png", "data/b.jpg", "data/c.png")
    for source in (written(tmp_path, json.dumps(content, indent=indent), "labels.json"), tmp_path):
        assert labels_by_shade(hc.load_images(source)) == PETS


def test_label_studio(tmp_path):
    def task(name, *answers, **more):
        results = [[{"from_name": "kind", "type": "choices", "value": {"choices": each}}] for each in answers]
        done = [{"result": result, "was_cancelled": False} | more for result in results]
        return {"id": 1, "data": {"image": f"/data/upload/1/8f3a2b1c-{name}.png"}, "annotations": done}

    pictures(tmp_path, "a.png", "b.png", "c.png", "d.png")
    tasks = [task("a", ["cat"], ["cat"]), task("b", ["dog"]), task("c"), task("d", ["cat"], was_cancelled=True)]
    file = written(tmp_path, json.dumps(tasks), "project-1.json")
    assert labels_by_shade(hc.load_images(file)) == labels_by_shade(hc.load_images(file, label="kind")) == PETS
    for several in (task("a", ["cat", "dog"]), task("a", ["cat"], ["dog"])):
        with pytest.raises(ValueError, match="several labels"):
            hc.load_images(written(tmp_path, json.dumps([several]), "project-1.json"))


def test_an_oversized_workbook_is_refused_before_its_cells_are_read(tmp_path, monkeypatch):
    many, few = ([["concept", "class"], *([f"c{row % n}", "cat"] for row in range(30))] for n in (11, 10))
    file = workbook(tmp_path / "bank.xlsx", many=many, few=few)
    arguments = (file, "bank", {"concept": ["concept"]}, ["concept"])
    assert np.unique(read_table(*arguments, sheet="few", max_distinct={"concept": 10})["concept"]).size == 10
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(ValueError, match=r"Column A of the sheet 'many' .* limit of 10"):
        read_table(*arguments, max_distinct={"concept": 10})
