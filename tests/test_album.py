"""Corrected labels, the refit, and the sheets that the explorer writes."""

import io
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import spots
import toys

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.examples import fingerprints
from hypcbm_nb.widgets.opening import open_session
from hypcbm_nb.widgets.report import summary_archive

pytestmark = pytest.mark.filterwarnings("ignore::hypcbm_nb.HypCBMWarning")


@pytest.fixture
def opened(tmp_path):
    """Opens a model of looks that was fitted to three quarters of a folder."""
    photos = toys.write_folder(tmp_path / "photos", spots.images(16))
    train, test = hc.load_images(photos).split(0.25)
    model = hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(train)
    model.bottleneck_ = replace(model.bottleneck_, held_out=fingerprints(test))
    model.save(tmp_path / "m.safetensors")
    return lambda name="m": open_session(tmp_path / f"{name}.safetensors", photos, backbone=spots.backbone())


def correct(session, filters, count, label):
    session.grid.show_only(filters)
    for row in (rows := session.grid.rows[:count].tolist()):
        session.grid.pick(row)
    session.grid.leave_out() if label is None else session.grid.relabel(label)
    return [session.album.given.names[row] for row in rows]


def learned(session):
    photos = session.original.training_photos
    return dict(zip(photos.names, photos.labels, strict=True))


def test_corrections_outlast_a_reload_a_refit_and_a_save_and_move_no_file(opened, tmp_path):
    files, session = sorted((tmp_path / "photos").rglob("*.png")), opened()
    session.naming.name_look(look := session.model.explain_class("rust").contributions.concept[0], "red spot")
    (moved,) = correct(session, {"label": "healthy", "part": "training"}, 1, "MOULD")
    gone = correct(session, {"label": "rust", "part": "training"}, 2, None)
    correct(session, {"part": "held out"}, 1, None)
    session = opened()
    assert session.labelling.stale == "1 training photo relabelled, 2 training photos gone or left out"
    assert session.scoring.counted_on == "11 held-out images"
    session.labelling.refit()
    assert learned(session)[moved] == "mould" and len(learned(session)) == 34 and not set(gone) & set(learned(session))
    assert session.model.tree_.resolve(look) == "red spot" and not session.file.forked
    session.saving.save()
    for again in (opened(), opened("m-edited")):
        assert not again.labelling.stale and not again.notices and learned(again) == learned(session)
        assert np.array_equal(again.model.coef_, session.model.coef_) and again.scoring.counted.sum() == 11
    session.labelling.take_back_refit()
    assert session.labelling.stale and sorted((tmp_path / "photos").rglob("*.png")) == files

    (sheet := tmp_path / "elsewhere/labels.csv").parent.mkdir()
    sheet.write_bytes(session.labelling.download_labels().content)
    read = hc.widgets.remembered_split(opened("m-edited").model, hc.load_images(sheet))[0]
    assert dict(zip(read.names, read.labels, strict=True)) == learned(opened("m-edited"))


def test_a_changed_folder_is_noticed_and_learned_from(opened, tmp_path):
    session = opened()
    assert not session.labelling.stale
    first, second = map(Path, session.original.training_photos.names[:2])
    shutil.move(first, tmp_path / "photos/rust/moved.png")
    second.rename(second.with_name("renamed.png"))
    toys.write_folder(tmp_path / "photos", spots.images(10, 5, {"scab": (250, 240, 30)}))
    session.editing.rename(session.model.concepts_[-1], "mine")
    session = opened()
    assert session.labelling.stale == "1 training photo relabelled, 10 new photos"
    session.labelling.refit()
    assert "mine" in session.model.concepts_ and list(learned(session).values()).count("scab") == 8
    assert session.model.score(spots.images(5, 6, {"scab": (250, 240, 30)})) >= 0.8
    again = opened()
    assert not again.labelling.stale and again.scoring.counted_on == "14 held-out images"
    assert again.original.can_refit


def test_a_refit_learns_the_corrected_labels_and_obeys_its_bans():
    model, train, test = spots.model(), spots.images(), spots.images(10, 1)
    banned = model.ban(model.explain_class("healthy").contributions.concept.get(0, model.concepts_[-1]))
    swapped = {"rust": "mould", "mould": "rust", "healthy": "healthy"}
    before, concepts = model.predict(test), model.concepts_
    model.refit(train, [swapped[label] for label in train.labels])
    assert (model.predict(test) == [swapped[label] for label in before]).mean() > 0.9 and model.concepts_ == concepts
    assert not model.coef_[:, model.bottleneck_.columns(banned.reached)].any()
    with pytest.raises(ValueError, match="No training photo of 'rust'"):
        model.refit(train[train.labels != "rust"])
    assert len(model.classes_) == 3


def test_a_loaded_model_of_phrases_is_fitted_anew_with_its_edits(model, train, tmp_path):
    model.add_concept("rust"), model.rename("fur", "coat"), model.ban("coat")
    loaded = hc.load(model.save(tmp_path / "m.safetensors"), backbone=toys.backbone())
    loaded.refit(fewer := train[train.labels != "car"])
    fresh = toys.models()["HypCBM"].fit(fewer)
    fresh.replay(model.edits_)
    assert loaded.concepts_ == fresh.concepts_ and np.array_equal(loaded.predict(fewer), fresh.predict(fewer))


def test_exact_copies_are_corrected_one_by_one(opened, tmp_path):
    original = Path(opened().data.names[0])
    shutil.copy(original, twin := original.with_name("twin.png"))
    assert correct(opened(), {"name": "TWIN"}, 9, None) == [str(twin)]
    assert [Path(session.album.given.names[row]) for session in [opened()] for row in session.album.changes] == [twin]
    twin.unlink()
    assert not opened().album.changes


def test_every_filter_agrees_with_the_model(opened):
    session = opened()
    model, photos = session.model, session.album.given
    for column, concept in enumerate(model.concepts_):
        session.grid.show_only({"concept": concept, "predicted": "rust"})
        wanted = (model.concept_proba(photos)[:, column] > 0.5) & (model.predict(photos) == "rust")
        assert session.grid.rows.tolist() == np.flatnonzero(wanted).tolist()
    session.grid.show_only({})
    session.grid.pick(3), session.grid.pick(7, True)
    assert session.grid.picked == {3, 4, 5, 6, 7}
    session.grid.filter("label", 0)
    assert not session.grid.picked


def test_the_sheet_of_new_photos(opened, tmp_path):
    session, fresh = opened(), sorted(toys.write_folder(tmp_path / "new", spots.images(3, 4)).rglob("*.png"))

    def add(batch):
        for number, file in enumerate([*fresh, fresh[0]]):
            batch.add_photo(file.read_bytes(), f"={number % 9}.png")
        batch.add_photo(b"text", "notes.txt")
        batch.classify_photos()

    add(session.batch)
    model, look = session.model, session.model.explain_class("rust").contributions.concept[0]
    session.batch.measure(look)
    session.batch.grid.pick(2)
    session.batch.grid.relabel("scab")
    sheet = pd.read_csv(io.BytesIO(session.batch.download_results().content))
    assert sheet.image[0] == "'=0.png" and len(sheet) == 10 and sheet.note[9].startswith("not read")
    assert sheet.predicted[:9].tolist() == model.predict(fresh).tolist() and sheet["class"][2] == "scab"
    assert np.allclose(sheet.probability[:9], model.predict_proba(fresh).max(1), atol=1e-3)
    assert sheet.reasons[:9].tolist() == [model.explain(file).summary for file in fresh]
    shares = [model.locate(file, look).share for file in fresh]
    assert np.allclose(sheet[f"share of {look}"][:9], shares, atol=1e-4) and max(shares) > 0
    # Twelve held-out photos cannot show an error rate of 5%.
    assert not sheet.sure[:9].any() and "takes 32 held-out photos, not 12" in session.doubt.meaning
    add((again := opened()).batch)
    assert again.batch.grid.album.changes == {2: "scab"}


def test_the_summary_counts_the_corrected_photos(opened):
    correct(session := opened(), {"part": "held out"}, 3, None)
    with zipfile.ZipFile(io.BytesIO(summary_archive(session).content)) as archive:
        assert pd.read_csv(archive.open("overall.csv")).photos[0] == 45 and "report.html" in archive.namelist()


def test_a_split_tells_two_things_apart_and_a_merge_joins_them(tmp_path):
    shades = {"healthy": None, "red": (230, 30, 30), "pink": (240, 70, 110)}
    test = spots.images(20, 0, shades)
    model = hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(test)
    red, pink = (model.explain_class(label).contributions.concept[0] for label in ("red", "pink"))

    def seen(concept):
        return model.concept_proba(test)[:, model.concepts_.index(concept)] > 0.5

    before, apart = model.transform(test), [seen(red), seen(pink)]
    assert not (apart[0] & apart[1]).any() and min(map(sum, apart)) >= 5
    model.merge(red, pink)
    assert seen(red)[apart[0] | apart[1]].mean() >= 0.75 and not seen(red)[test.labels == "healthy"].any()
    assert all(seen(red)[own].mean() > 0.5 for own in apart)
    assert not model.coef_[:, model.concepts_.index(pink)].any()
    halves = model.split(red).grown
    assert sorted(sorted(set(test.labels[seen(half)])) for half in halves) == [["pink"], ["red"]]
    loaded = hc.load(model.save(tmp_path / "m.safetensors"), backbone=spots.backbone())
    assert np.allclose(loaded.predict_proba(test), model.predict_proba(test), atol=1e-5)
    loaded.undo(), loaded.undo()
    assert np.allclose(loaded.transform(test), before, atol=1e-5)
