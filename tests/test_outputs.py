"""Nothing that a person made is replaced, and nothing private is written."""

import base64
import io
import os
import re
import stat
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import spots
import toys
from click.testing import CliRunner
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.common.files import write_atomically
from hypcbm_nb.widgets import app
from hypcbm_nb.widgets.opening import open_session


def run(line):
    return CliRunner().invoke(main, line)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with photos and a model of them."""
    monkeypatch.setattr("hypcbm_nb.commands.given.backbone", lambda options: spots.backbone())
    monkeypatch.setattr(hc, "load", partial(hc.load, backbone=spots.backbone()))
    monkeypatch.chdir(tmp_path)
    toys.write_folder(tmp_path / "photos", spots.images(6))
    spots.model().save("m.safetensors")
    return tmp_path


@pytest.mark.parametrize(
    "edit",
    [lambda m: m.ban(m.concepts_[-1], refit=False), lambda m: m.tree_.veto_edge(*m.tree_.edges.iloc[0, :2])],
    ids=["ban", "tree"],
)
def test_fit_replaces_a_model_only_if_it_has_no_edits_or_when_told_to(folder, edit):
    assert run("fit photos -o m.safetensors").exit_code == 0
    edit(model := hc.load("m.safetensors"))
    kept = model.save("m.safetensors").read_bytes()
    assert "holds 1 edits" in run("fit photos -o m.safetensors").stderr
    assert (folder / "m.safetensors").read_bytes() == kept
    assert run("fit photos -o m.safetensors --overwrite").exit_code == 0 and not hc.load("m.safetensors").edits_


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("predict m.safetensors sheet.csv -o", "sheet.csv"),
        ("predict m.safetensors sheet.csv -o", "link.csv"),
        ("fit sheet.csv -o", "sheet.csv"),
        ("audit m.safetensors sheet.csv -o", "sheet.csv"),
        ("check sheet.csv -o", "sheet.csv"),
        ("check sheet.csv --mended", "sheet.csv"),
        ("reliance m.safetensors sheet.csv spot -o", "sheet.csv"),
        ("locate m.safetensors photos/rust/002.png -o", "photos/rust/002.png"),
        ("predict m.safetensors photos -o", "sheet.csv"),
        ("fit photos -o", "photos/rust/002.png"),
    ],
)
def test_no_command_replaces_an_input_or_a_strangers_file(folder, line, file):
    (folder / "sheet.csv").write_text("path,label\nphotos/rust/002.png,rust\nphotos/mould/001.png,mould\n")
    os.link("sheet.csv", "link.csv")
    before, result = (folder / file).read_bytes(), run(f"{line} {file}")
    assert result.exit_code == 1 and "--overwrite" in result.stderr and (folder / file).read_bytes() == before


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("predict m.safetensors photos -o out.csv", "out.csv"),
        ("audit m.safetensors photos --probes 0 -o out.csv", "out.csv"),
        ("explore m.safetensors photos --report out.html", "out.html"),
        ("evaluate photos --budgets 2 -o out", "out/anec.csv"),
    ],
)
def test_a_result_is_made_again_until_someone_has_changed_it(folder, line, file):
    assert [run(line).exit_code for _ in range(2)] == [0, 0]
    (folder / file).write_text("my corrections")
    assert "may hold your work" in run(line).stderr and (folder / file).read_text() == "my corrections"
    assert run(f"{line} --overwrite").exit_code == 0


@pytest.mark.parametrize(
    "line",
    [
        "fit photos -o m.safetensors/inside.safetensors",
        f"fit photos -o {'long' * 70}.safetensors",
        "predict m.safetensors photos -o out.txt",
        "audit m.safetensors photos -o photos",
        "check photos --mended out.html",
        "locate m.safetensors photos/rust/002.png -o out.gif",
        "explore photos --report out.pdf",
        "export m.safetensors -o out.zip",
        "concepts photos -o m.safetensors/bank.csv",
        "evaluate photos -o m.safetensors",
        "demo --out m.safetensors",
    ],
)
def test_a_bad_output_is_refused_before_any_work(folder, line, monkeypatch):
    for name in ("load", "load_images"):
        monkeypatch.setattr(hc, name, lambda *_, **__: pytest.fail("The work has started."))
    result = run(line)
    assert result.exit_code == 1 and line.split()[-1] in result.stderr and ".partial" not in result.stderr


def test_save_after_a_new_fit_leaves_the_earlier_copy(folder):
    session = hc.widgets.Session(model := spots.model(), spots.images(2))
    session.editing.ban(model.concepts_[-1])
    session.saving.save()
    model.fit(spots.images())
    session.saving.save()
    assert [len(hc.load(f"model-edited{end}.safetensors").edits_) for end in ("", "-2")] == [1, 0]


def test_a_new_fit_leaves_the_draft(folder):
    session = open_session("m.safetensors", "photos", backbone=spots.backbone())
    session.editing.ban(session.model.concepts_[-1])
    session.original.fit(spots.images())
    assert len(hc.load(session.file.draft).edits_) == 1


def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    program = "import os, sys; from hypcbm_nb.common.files import write_atomically as write\n"
    program += "os.fsync = lambda file: os.kill(os.getpid(), 9); write(sys.argv[1], b'half')"
    subprocess.run([sys.executable, "-c", program, tmp_path / "first"], check=False)
    (dead,) = tmp_path.iterdir()
    alive = dead.with_name(re.sub(r"-\d+-(\w+\.partial)", rf"-{os.getpid()}-\1", dead.name))
    alive.touch()
    write_atomically(tmp_path / "second", b"whole")
    assert set(tmp_path.iterdir()) == {alive, tmp_path / "second"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_stays_private_and_so_are_its_copies(folder):
    (folder / "m.safetensors").chmod(0o600)
    spots.model().save("m.safetensors")
    session = open_session("m.safetensors", "photos", backbone=spots.backbone())
    session.editing.ban(session.model.concepts_[-1])
    session.saving.save()
    assert [stat.S_IMODE(file.stat().st_mode) for file in folder.glob("*.safetensors")] == [0o600] * 3


def test_identical_fits_give_identical_files(tmp_path):
    fits = (hc.HypCBM(None, spots.backbone(), budgets=()).fit(spots.images(6)) for _ in range(2))
    assert len({model.save(tmp_path / "model").read_bytes() for model in fits for _ in range(5)}) == 1


def test_pages_pictures_and_models_hold_no_folder_comment_or_xmp(tmp_path):
    data, root = spots.images(8), tmp_path / "SECRET-folder"
    for row, (image, label) in enumerate(zip(data, data.labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        notes = {"comment": b"SECRET comment", "xmp": b"<x>SECRET xmp</x>"}
        image.resize((128, 128), 0).save(root / label / f"{row}.jpg", quality=95, **notes)
    photos = hc.load_images(root)
    model = hc.HypCBM(None, spots.backbone(), budgets=()).fit(photos)
    model.teach("mine", yes=photos.names[:2], no=[(photos.names[-1], (0, 0, 40, 40))])
    model.add_class("other", photos.names[2:4])
    place = model.locate(photos[0], model.concepts_[0])
    pages = [hc.write_report(model, photos, tmp_path / "report.html").read_text("utf-8"), place._repr_html_()]
    pages += [hc.plots.gallery(photos[:2]).data, model.examples(model.concepts_[0])._repr_html_()]
    pictures = [base64.b64decode(uri) for page in pages for uri in re.findall(r"base64,([\w+/=]+)", page)]
    files = [place.save(tmp_path / f"map.{kind}") for kind in ("jpg", "png", "webp")]
    files.append(model.save(tmp_path / "model.safetensors", examples=True))
    assert len(pictures) > 20 and Image.open(io.BytesIO(pictures[0])).size
    assert not any(b"SECRET" in each for each in [*map(str.encode, pages), *pictures, *(f.read_bytes() for f in files)])
    assert "SECRET" in model.edits_[0].code and np.isfinite(model.coef_).all()


def test_the_token_is_not_on_the_browsers_command_line(tmp_path, monkeypatch):
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    app._open_privately("http://127.0.0.1:1/?token=abc", tmp_path)
    assert opened == [(tmp_path / "open.html").as_uri()] and "token=abc" in (tmp_path / "open.html").read_text()
