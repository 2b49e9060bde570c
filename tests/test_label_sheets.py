import csv
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.common.names import match_names
from hypcbm_nb.common.tables import read_table

LABELS = ["NA", "None", "007", "café, noir"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("sheet")
    (root / "img").mkdir()
    for n in range(4):
        Image.new("RGB", (4, 4), (n, 0, 0)).save(root / "img" / f"é{n}.png")
    return root


def pairs(data):
    return [(image.getpixel((0, 0))[0], label) for image, label in zip(data, data.labels.tolist(), strict=True)]


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from([("path", "label"), (" File Name ", "CLASS"), ("Image", "Label ")]),
    slash=st.sampled_from("/\\"),
    title=st.booleans(),
    blanks=st.booleans(),
    pad=st.sampled_from(["", " "]),
)
def test_any_way_of_saving_gives_the_same_labels(
    folder, encoding, delimiter, ending, header, slash, title, blanks, pad
):
    rows = [["Field trip, May"], []] * title + [header]
    for n, label in enumerate(LABELS):
        rows += [[f"img{slash}é{n}.png{pad}", pad + label]] + [["", ""]] * blanks
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    (folder / "labels.csv").write_bytes(text.getvalue().encode(encoding))
    assert pairs(hc.load_images(folder / "labels.csv")) == list(enumerate(LABELS))


def test_excel_with_a_title_splits_and_groups(folder):
    book = openpyxl.Workbook()
    rows = [["My photos"], [], ["Path", "Label", "Split", "Patient"], ["img/é0.png", 7, "Train", 1]]
    for row in [*rows, ["img/é1.png", "NA", "test", 2], ["img/é2.png", "NA", "test", 1]]:
        book.active.append(row)
    book.active["B4"].number_format = "000"
    book.save(folder / "labels.xlsx")
    data = hc.load_images(folder / "labels.xlsx")
    assert pairs(data) == [(0, "007"), (1, "NA"), (2, "NA")]
    with pytest.raises(ValueError, match="groups '1' on both sides"):
        data.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nimg/é0.png,cat", "needs a header with a path column"),
        ("path,label\nimg/é0.png,cat\nimg/é0.png,dog", "Lines 2 and 3"),
        ("path,label\nimg/é0.png,black, white", "Line 2 .* more cells"),
        ("path,label,split\nimg/é0.png,cat,later", "split 'later'"),
        ("path,label,label\nimg/é0.png,cat,dog", "two columns"),
    ],
)
def test_an_ambiguous_sheet_is_refused(folder, text, message):
    (folder / "bad.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        hc.load_images(folder / "bad.csv")


def test_rows_without_a_file_or_label_are_listed(folder):
    (folder / "gaps.csv").write_text("path,label\nimg/é0.png,\nimg/gone.png,cat\nimg/é2.png,dog")
    with pytest.warns(hc.HypCBMWarning, match="line 2 has no label.*gone.png"):
        assert pairs(hc.load_images(folder / "gaps.csv")) == [(2, "dog")]


cells = st.text("=+-@'\",; aé0", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(cells, min_size=1, max_size=5), st.sampled_from(["csv", "tsv", "xlsx"]))
def test_written_text_stays_text_and_reads_back(folder, values, suffix):
    file = hc.write_table(pd.DataFrame({"name": values, "number": -1.5}), folder / f"out.{suffix}")
    table = read_table(file, "table", {"name": ["name"], "number": ["number"]}, ["name"])
    assert table["name"].tolist() == values and set(table["number"]) == {"-1.5"}
    if suffix == "xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(file).active["A"]} == {"s"}
    else:
        rows = csv.reader(file.read_text("utf-8-sig").splitlines(), delimiter="," if suffix == "csv" else "\t")
        assert not any(row[0].startswith(tuple("=+-@")) for row in rows)


def test_class_names_match_across_spellings():
    known = ["001.Black_footed_Albatross", "007", "7"]
    assert match_names(["black-footed albatross", "7", "gull"], known) == {"black-footed albatross": known[0], "7": "7"}
    with pytest.raises(ValueError, match="could mean any of"):
        match_names(["SEA LION"], ["sea_lion", "Sea Lion"])
