"""Label sheets as people and tools write them."""

import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sheets import FORMATS, labels_by_shade, pictures, table, workbook, written

import hypcbm_nb as hc
from hypcbm_nb.data.load import as_images

pytestmark = pytest.mark.filterwarnings("error::hypcbm_nb.HypCBMWarning")
NAMES = ["a.png", "b.png", "007.png", "~a.png", "my cat.v2.png"]
PETS = {0: "cat", 1: "dog"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return pictures(tmp_path_factory.mktemp("sheets"), *NAMES)


SPELLINGS = [
    lambda name: name,
    lambda name: name.upper(),
    lambda name: name.removesuffix(".png").lstrip("0"),
    lambda name: rf"C:\Users\me\{name}",
    lambda name: f"/content/drive/My Drive/{name}",
    lambda name: f"/data/upload/1/8f3a2b1c-{name.replace(' ', '_')}",
    lambda name: f"https://example.org/bucket/{name.replace(' ', '%20')}?signed=1",
]


@given(
    labels=st.lists(st.sampled_from(["cat", "NA", "007", "кот", 'a "big", red; one']), min_size=5, max_size=5),
    splits=st.sampled_from([("train", "val", "test"), ("Training", "eval", "TEST"), (0, 1, 2), (0.0, 1.0, 2.0)]),
    spell=st.sampled_from(SPELLINGS),
    one_hot=st.booleans(),
    kind=st.sampled_from(FORMATS),
    order=st.permutations(range(5)),
)
def test_a_sheet_in_any_shape_reads_back(folder, labels, splits, spell, one_hot, kind, order):
    classes = sorted({*labels, "unused"})
    cells = [[int(label == each) for each in classes] if one_hot else [label] for label in labels]
    rows = [["Patient ID", "filename", "Set", *(classes if one_hot else ["Class"])]]
    rows += [[n // 2, spell(NAMES[n]), splits[n // 2], *cells[n]] for n in order]
    data = hc.load_images(table(folder, rows, kind), root=folder)
    assert list(labels_by_shade(data).items()) == [(n, labels[n]) for n in order]
    assert data.groups.tolist() == [str(n // 2) for n in order]
    assert data.splits.tolist() == [("train", "val", "test")[n // 2] for n in order]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("path,label,dx\na.png,x,cat\nb.png,y,dog", {"label": "dx"}),
        ("path,label,Label\na.png,x,cat\nb.png,y,dog", {"label": "Label"}),
        ("path,subject\na.png,cat\nb.png,dog", {"label": "subject"}),
        ("path,split\na.png,cat\nb.png,dog", {"label": "split"}),
        ("path,file,label\nx,a.png,cat\ny,b.png,dog", {"path": "file"}),
        ("path,class,label\nx,cat,a.png\ny,dog,b.png", {"path": "label"}),
        ("filename, cat, dog\na.png, 1, 0\nb.png, 0, 1", {}),
        ("id,image,cat,dog,notes\n0,a,1.0,0.0,\n1,b,0.0,1.0,wet", {}),
        ("path,cat,dog\na.png,x,\nb.png,,x", {}),
        ('path,label\n"a.png" ,"cat" \nb.png,dog', {}),
        ('path,label,notes\na.png,cat,"wet\nand\ncold"\nb.png,dog,5" long', {}),
        ("| path | label |\n|---|---|\n| a.png | cat |\n| b.png | dog |", {}),
        ("path,label\nold/photos/a.png,cat\nold/photos/b.png,dog", {}),
        ("img_id,img_filename,y,split,place\n1,a.png,cat,0,1\n2,b.png,dog,2,0", {}),
    ],
)
def test_headers_and_named_columns(folder, text, options):
    assert labels_by_shade(hc.load_images(written(folder, text), **options)) == PETS


def test_a_named_group_or_split_wins(folder):
    file = written(folder, "path,label,group,site,set,fold\na.png,cat,g1,s,A,1\nb.png,dog,g2,s,B,0")
    data = hc.load_images(file, group="site", split="fold", splits={1: "train", 0: "test"})
    assert data.groups.tolist() == ["s", "s"] and data.splits.tolist() == ["train", "test"]


def test_whole_numbers_are_one_class_or_group_however_written(folder):
    data = hc.load_images(written(folder, "path;label;patient\na;1;12.0\nb;1.0;12\n7;1,0;1.2E+01\n~a;2.00;3"))
    assert data.labels.tolist() == ["1", "1", "1", "2"] and data.groups.tolist() == ["12", "12", "12", "3"]
    with pytest.raises(ValueError, match=r"'1.1', '1.10' .* the same number"):
        hc.load_images(written(folder, "path,label\na,1.1\nb,1.10"))
    assert hc.load_images(written(folder, "path,label\na,1.1\nb,1.10\n7,1.9")).classes == ["1.1", "1.10", "1.9"]


def test_merged_cells_hold_for_every_row(folder):
    rows = [["Trip"], ["path", "label", "patient"], ["a.png", "cat", "p1"], ["b.png"], ["007.png", "dog"]]
    data = hc.load_images(workbook(folder / "merged.xlsx", ["A1:C1", "B3:B4", "C3:C5"], one=rows))
    assert data.labels.tolist() == ["cat", "cat", "dog"] and data.groups.tolist() == ["p1"] * 3


def test_a_formatted_cell_in_the_last_row_adds_no_rows(folder):
    book = openpyxl.load_workbook(file := workbook(folder / "far.xlsx", one=[["path", "label"], ["a.png", "cat"]]))
    book.active["A1048576"].number_format = "0.0"
    book.save(file)
    assert labels_by_shade(hc.load_images(file)) == {0: "cat"}


def test_two_fitting_sheets_need_a_choice(folder):
    may, june = ([["path", "label"], row] for row in (["a.png", "cat"], ["b.png", "dog"]))
    file = workbook(folder / "two.xlsx", May=may, June=june)
    with pytest.raises(ValueError, match=r"'May', 'June' .* sheet="):
        hc.load_images(file)
    assert hc.load_images(file, sheet="june").classes == hc.load_images(file, sheet=1).classes == ["dog"]


@pytest.mark.parametrize(("label", "encoding"), [("кот", "cp1251"), ("ねこ", "shift_jis"), ("żółw", "cp1250")])
def test_a_code_page_is_named_and_never_guessed(folder, label, encoding):
    file = written(folder, f"path,label\na.png,{label}", encoding=encoding)
    assert hc.load_images(file, encoding=encoding).classes == [label]
    with pytest.raises(ValueError, match=r"Windows-1252.*encoding="):
        hc.load_images(file)
    assert hc.load_images(written(folder, "path,label\na.png,é"), encoding=encoding).classes == ["é"]
    with pytest.raises(ValueError, match="unknown encoding"):
        hc.load_images(file, encoding="cp-none")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path,label\na.png,"cat\nb.png,dog', "line 2 .* Check its quotes"),
        ('path,label,notes\na.png,cat,"wet\nb.png,dog,"dry\n', "line 2 .* Check its quotes"),
        ('path,label,size\na.png,"cat,1\nb.png,dog",2', "line 2 .* Check its quotes"),
        ("path,cat,dog\na.png,1,1", "marks 'cat', 'dog'.*annotations="),
        ("path,is_cat\na.png,1", "label="),
        ("path,x,y\na.png,0,1\nb.png,1,1", "label="),
        ("path,label,split\na.png,cat,1\nb.png,dog,0", "splits="),
        ("path,label\nC:/one/a.png,cat\nC:/two/a.png,dog", "could both mean"),
        ("path,label\nnowhere.png,cat", "root="),
    ],
)
def test_what_is_ambiguous_names_its_remedy(folder, text, message):
    with pytest.raises(ValueError, match=message):
        hc.load_images(written(folder, text))


def test_two_stray_quotes_in_the_notes_are_refused_but_a_long_note_is_read(folder):
    with pytest.raises(ValueError, match=r"Lines 2 to 3 .* stray quotes"):
        hc.load_images(written(folder, 'path,label,notes\na.png,cat,"wet\nb.png,dog,5"'))
    note = 'path,label,notes\na.png,cat,"wet\ncold, grey, windy"\nb.png,dog,'
    assert labels_by_shade(hc.load_images(written(folder, note))) == PETS


def test_a_missing_picture_is_not_replaced_by_a_namesake(tmp_path):
    pictures(tmp_path, "a.png", "masks/b.png", "cats/c.png")
    with pytest.warns(hc.HypCBMWarning, match="Skipped 3"):
        data = hc.load_images(written(tmp_path, "path,label\na.png,cat\nb.png,dog\ndogs/c.png,dog\nsub/a.png,dog"))
    assert labels_by_shade(data) == {0: "cat"}


def test_ids_are_found_in_a_subfolder_unless_two_files_fit(tmp_path):
    file = written(pictures(tmp_path, "images/a.png", "images/b.jpg"), "id,label\na,cat\nb,dog")
    assert labels_by_shade(hc.load_images(file)) == PETS
    pictures(tmp_path, "masks/a.png")
    with pytest.raises(ValueError, match=r"could mean any of .* root="):
        hc.load_images(file)
    assert labels_by_shade(hc.load_images(file, root=tmp_path / "images")) == PETS


def test_another_machines_files_that_were_sorted_into_folders_since(tmp_path):
    file = written(pictures(tmp_path, "x/a.png", "y/b.png"), "path,label\nC:/me/a.png,cat\nC:/me/b.png,dog")
    assert labels_by_shade(hc.load_images(file, root=tmp_path)) == PETS


def test_prediction_keeps_the_rows_that_have_no_label(folder):
    assert as_images(written(folder, "path,label\na.png,\nb.png,dog")).labels.tolist() == [None, "dog"]
    assert hc.load_images(written(folder, "path\na.png\nb.png")).labels is None


def test_json_lines_and_parquet_that_list_paths(folder):
    frame = pd.DataFrame({"file_name": ["a.png", "b.png"], "label": ["cat", "dog"]})
    frame.to_json(folder / "list.jsonl", orient="records", lines=True)
    frame.to_json(folder / "list.json", orient="records", indent=1)
    frame.to_parquet(folder / "list.parquet")
    assert all(
        labels_by_shade(hc.load_images(folder / name)) == PETS for name in ("list.json", "list.jsonl", "list.parquet")
    )


def test_reading_files_does_not_import_torch(folder):
    code = "import sys, hypcbm_nb as hc; hc.load_images(sys.argv[1]); hc.load_concepts('sample'); print(*sys.modules)"
    file = written(folder, "path,label\na.png,cat")
    modules = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True, check=True).stdout
    assert "PIL" in modules.split() and "torch" not in modules.split()
