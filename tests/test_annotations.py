import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sheets import FORMATS, pictures, shades, table, workbook, written

import hypcbm_nb as hc

pytestmark = pytest.mark.filterwarnings("error::hypcbm_nb.HypCBMWarning")
NAMES = ["cat/1.png", "cat/2.png", "dog/1.png", "dog/é.png"]
CONCEPTS = ["collar", "red, shiny", "train"]
NAN = np.nan


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return pictures(tmp_path_factory.mktemp("set") / "photos", *NAMES)


def found(data):
    return data.annotations.fillna(-1).to_dict("list")


@given(
    truth=st.lists(st.sampled_from([0, 1, NAN]), min_size=11, max_size=11).map(lambda v: np.reshape([0, *v], (4, 3))),
    words=st.sampled_from([(0, 1), ("0.0", "1e+00"), ("no", "Yes"), (False, True), ("N", "y"), (-1, 1), ("x", "✓")]),
    unknown=st.sampled_from([None, "NA", "?"]),
    path=st.sampled_from(["photos/{}", "{}", "./{}", r"C:\Users\me\photos\{}", "s3://bucket/photos/{}"]),
    long=st.booleans(),
    kind=st.sampled_from(FORMATS),
    order=st.permutations(range(4)),
)
def test_annotations_in_any_shape_read_back(photos, truth, words, unknown, path, long, kind, order):
    truth[0, 1] = 1
    cells = [[unknown if np.isnan(value) else words[int(value)] for value in row] for row in truth]
    rows = [["File Name", *CONCEPTS], *([path.format(NAMES[n]), *cells[n]] for n in order)]
    if long:
        body = ([row[0], *pair] for row in rows[1:] for pair in zip(CONCEPTS, row[1:], strict=True))
        rows = [["image", "concept", "present"], *body]
    data = hc.load_images(photos, annotations=table(photos.parent, rows, kind))
    pd.testing.assert_frame_equal(data.annotations, pd.DataFrame(truth, columns=CONCEPTS, dtype=float))


def test_annotations_follow_splits_subsets_and_unreadable_images(tmp_path):
    names = [f"{'cat' if n < 5 else 'dog'}/{n}.png" for n in range(10)]
    (pictures(tmp_path, *names) / names[2]).write_bytes(b"torn")
    frame = pd.DataFrame({"path": names, "odd": np.arange(10) % 2, "third": np.arange(10) % 3 == 0})[::-1]
    with pytest.warns(hc.HypCBMWarning, match="Skipped 1"):
        data = hc.load_images(tmp_path, annotations=frame)
    assert len(data) == 9 and hc.load_images(tmp_path / "dog").annotations is None
    for part in (data, *data.split(0.4), data[::-2], data[[4, 4, 0]], data[data.labels == "dog"]):
        assert found(part) == {"odd": [n % 2 for n in shades(part)], "third": [n % 3 == 0 for n in shades(part)]}
        assert part.annotations.index.tolist() == list(range(len(part)))


def test_rows_that_match_no_image_are_named_and_no_namesake_takes_them(photos):
    file = written(photos.parent, "path,collar\ncat/1.png,0\nbird/2.png,1\ndog/é.png,1")
    with pytest.warns(hc.HypCBMWarning, match=r"match no image.*bird/2.png \(line 3\)"):
        assert found(hc.load_images(photos, annotations=file)) == {"collar": [0, -1, -1, 1]}


def test_rows_about_another_split_do_not_reach_its_namesakes(tmp_path):
    pictures(tmp_path, "train/cat/1.png", "train/dog/1.png", "test/dog/1.png")
    for prefix in ("", "D:/copy/"):
        file = written(tmp_path, f"path,collar\n{prefix}train/cat/1.png,0\n{prefix}test/dog/1.png,1")
        with pytest.warns(hc.HypCBMWarning, match="test/dog/1.png"):
            assert found(hc.load_images(tmp_path / "train", annotations=file)) == {"collar": [0, -1]}
    with pytest.raises(ValueError, match="No row"):
        hc.load_images(tmp_path / "train", annotations=written(tmp_path, "path,collar\ntest/dog/1.png,0"))


def test_one_sheet_may_hold_labels_and_annotations(photos):
    file = written(photos, "path,label,split,patient,notes,collar\ncat/1.png,1,train,7,,no\ndog/1.png,0,test,8,wet,yes")
    assert found(hc.load_images(file, annotations=file)) == {"collar": [0, 1]}
    file.unlink()


def test_a_workbook_with_a_sheet_for_each(photos):
    labels, seen = [["path", "label"], ["cat/2.png", "cat"]], [["path", "collar", "bell"], ["2", 1, 0]]
    file = workbook(photos.parent / "book.xlsx", labels=labels, seen=seen)
    expected = {"collar": [1], "bell": [0]}
    assert found(hc.load_images(file, root=photos, annotations=file, annotations_sheet="seen")) == expected
    assert found(hc.load_images([photos / "cat/2.png"], annotations=file, sheet="seen")) == expected


def test_frames_by_index_or_in_the_images_order(photos):
    frame = pd.DataFrame({"collar": [NAN, 0, 1, 1]})
    by_order = hc.load_images(photos, annotations=frame)
    assert found(by_order) == {"collar": [-1, 0, 1, 1]}
    assert found(hc.load_images(photos, annotations=frame.set_axis(NAMES)[::-1])) == found(by_order)
    assert found(hc.load_images(list(by_order), annotations=by_order.annotations)) == found(by_order)
    with pytest.raises(ValueError, match="need a path column"):
        hc.load_images(photos, annotations=frame[::-1])


def test_a_list_of_sightings_says_nothing_of_absence(photos):
    file = written(photos.parent, "path,concept\ncat/2.png,Collar\ncat/2.png,collar\ndog/1.png,bell")
    with pytest.warns(hc.HypCBMWarning, match="Nothing is marked as absent"):
        assert found(hc.load_images(photos, annotations=file)) == {"Collar": [-1, 1, -1, -1], "bell": [-1, -1, 1, -1]}


def test_columns_that_are_not_answers_are_named(photos):
    file = written(photos.parent, "path,collar,colour,share\ncat/1.png,0,red,0.5\ncat/2.png,-1,grey,1")
    with pytest.warns(hc.HypCBMWarning, match="Left out the columns 'colour', 'share'"):
        assert found(hc.load_images(photos, annotations=file)) == {"collar": [0, -1, -1, -1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,collar\ncat/1.png,1\ncat/1.png,0", "both a yes and a no for 'collar'.*lines '2', '3'"),
        ("path,concept,value\ncat/1.png,bell,1\ncat/1.png,Bell,no", "both a yes and a no for 'bell'"),
        ("path,collar\ncat/1.png,1\ncat/2.png,maybe", "Line 3 .* has 'maybe' under 'collar'"),
        ("path,concept,value\ncat/1.png,bell,0.4", "has '0.4' under 'value'"),
        ("path,collar,Collar\ncat/1.png,1,0", "two columns"),
        ("path,collar\n1.png,0", "could mean any of"),
        ("path,collar\nelse.png,0", "No row .* such as 'cat/1.png'"),
        ("path,collar\ncat/1.png,", "no answers"),
    ],
)
def test_ambiguous_annotations_are_refused(photos, text, message):
    with pytest.raises(ValueError, match=message):
        hc.load_images(photos, annotations=written(photos.parent, text))


@pytest.mark.parametrize("name", ["voc4", "cub_seen"])
def test_real_annotations_equal_what_pandas_reads(shared, name):
    folder = shared / name
    data = hc.load_images(folder / "labels.csv", annotations=folder / "concepts.csv", verify=False)
    expected = pd.read_csv(folder / "concepts.csv", index_col="path").astype(float)
    for part in data.split():
        paths = [path.removeprefix(f"{folder}/") for path in part.names]
        pd.testing.assert_frame_equal(part.annotations, expected.loc[paths].reset_index(drop=True))
