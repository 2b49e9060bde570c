"""The explorer's Python side."""

import gc
import re
import weakref
from pathlib import Path

import ipywidgets
import located
import numpy as np
import pytest
import toys

import hypcbm_nb as hc
from hypcbm_nb.widgets.correcting import is_on
from hypcbm_nb.widgets.looking import TABS
from hypcbm_nb.widgets.opening import open_session
from hypcbm_nb.widgets.pictures import spotlight
from hypcbm_nb.widgets.reasons import heat


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_every_model_can_be_explored_reported_and_closed(fitted, name, test, tmp_path):
    model, alive = fitted(name), ipywidgets.widgets.widget._instances
    before = set(alive)
    explorer = hc.explore(model, test)
    session, panels = explorer.session, [widget for key, widget in alive.items() if key not in before]
    top = session.explanation.contributions.concept[0]
    steps = [
        (session.looking.open_drawer, "model"),
        (session.looking.select, top),
        (session.looking.order_by, "borderline"),
        (session.intervene, top, False),
        (session.editing.make_permanent,),
        (session.looking.open_drawer, "comparison"),
        (session.checking.run_checks,),
        *((session.looking.open_tab, tab) for tab in TABS if tab != "looks"),
        (session.looking.select, top),
        (session.looking.show_code, True),
        (session.editing.ban, top),
    ]
    # These two have no class links, so nothing measures an answer about their concepts.
    asks = name not in ("LinearProbe", "RandomConcepts")
    steps += [(session.correcting.take_questions,), (session.correcting.answer, top, False)] * asks
    for step, *arguments in steps:
        step(*arguments)
        assert [panel.problem for panel in panels if getattr(panel, "problem", "")] == [], step.__name__
    assert (top in explorer.result.changed or not asks) and top in explorer.concept.html
    session.correcting.take_questions()
    assert asks or any("No answer can help" in getattr(panel, "problem", "") for panel in panels)
    explorer.close()
    assert set(alive) == before
    assert top in hc.write_report(model, test, tmp_path / "report.html").read_text()


def test_the_report_explains_every_error_under_its_files_name(model, tmp_path):
    photos = hc.load_images(toys.write_folder(tmp_path / "photos", toys.images(10, seed=3, noise=400)))
    page = hc.write_report(model, photos, tmp_path / "report.html").read_text()
    wrong = [Path(name).name for name in photos[model.predict(photos) != photos.labels].names]
    assert len(wrong) > 6 and sorted(re.findall(r"<p><b>(\S+\.png)</b>", page)) == sorted(wrong)
    assert "Usual in " in page and str(tmp_path) not in page


def test_a_model_does_not_keep_a_closed_explorer_alive(model, test):
    explorer = hc.explore(model, test)
    session = weakref.ref(explorer.session)
    explorer.close()
    del explorer
    gc.collect()
    assert session() is None


def test_the_code_to_paste_repeats_the_session(fitted, test, capsys):
    session = hc.widgets.Session(fitted("HypCBM"), test)
    session.intervene("cat-like", False)
    assert session.editing.make_permanent()[0].held_out == len(test)
    session.looking.try_phrase("it's new")
    session.editing.add_phrase()
    for key, yes, box in ((1, True, None), (2, False, None), (5, True, (0, 0, 6, 6))):
        session.teaching.mark(key, yes, box)
    session.teaching.try_lesson()
    session.teaching.keep_lesson()
    session.looking.use_budget(1)
    session.correcting.include("wheels", False)
    session.intervene("vehicle", hc.lower(0.1))
    session.correcting.slide("fur", 0.3)
    for model in (fitted("HypCBM"), session.original):
        exec(session.code, {"model": model, "data": test})
        assert repr(session.result) in capsys.readouterr().out and len(model.edits_) == 3


def test_history_errors_budgets_and_suggestions(model):
    data = toys.images(10, seed=3, noise=400)
    session, errors = hc.widgets.Session(model, data), np.flatnonzero(model.predict(data) != data.labels)
    session.looking.step_error(1)
    assert session.selection.photo.row == errors[1]
    session.correcting.suggest(int(session.scoring.targets[session.selection.photo.row]))
    session.correcting.apply_suggestion()
    labels = []
    for action in (session.correcting.undo, session.correcting.redo, session.correcting.reset, session.correcting.undo):
        action()
        labels.append(session.result.label == data.labels[session.selection.photo.row])
    assert labels == [False, True, False, True]
    session.correcting.suggest(0)
    session.looking.use_budget(0)
    assert np.count_nonzero(session.model.coef_) <= 4 and model.budget == 3 and session.selection.suggestion is None


@pytest.mark.filterwarnings("ignore::hypcbm_nb.HypCBMWarning")
def test_a_session_follows_a_new_fit_and_a_new_class(model, train, test):
    explorer = hc.explore(model, test)
    session = explorer.session
    session.looking.open_drawer("model")
    session.looking.choose("ban_for", 3)
    session.looking.upload(test[0])
    model.set_params(budget=2).fit(train[train.labels != "truck"])
    assert session.selection.ban_for is None and len(session.errors) >= 25
    edit = model.add_class("truck", test[3:40:4], held_out=test[np.setdiff1d(range(100), range(3, 40, 4))])
    assert session.errors.tolist() == np.flatnonzero(model.predict(test) != test.labels).tolist()
    assert (
        session.scoring.counted_on == "90 held-out images" and len(session.timeline.effects[0].fixed) == edit.fixed > 0
    )
    assert not any(getattr(part, "problem", "") for part in explorer._parts)


def test_two_models_are_compared_on_the_same_images(fitted, test):
    ours, theirs = fitted("HypCBM"), fitted("ZeroShot")
    explorer = hc.explore(ours, test, against=theirs)
    explorer.session.looking.open_drawer("comparison")
    only_ours = (ours.predict(test) == test.labels) & (theirs.predict(test) != test.labels)
    assert only_ours.any() and f'gets right", {np.flatnonzero(only_ours).tolist()}' in explorer.drawer.html
    assert (
        f"The other model: <b>{theirs.predict(test)[explorer.session.selection.photo.row]}</b>" in explorer.image.html
    )


def test_a_photo_unlike_any_other_is_marked(model):
    panel = hc.widgets.ImagePanel(model, toys.images(1, noise=20))
    assert "Unfamiliar" not in panel.html
    panel.session.looking.upload(np.zeros((8, 8, 3), np.uint8))
    assert "Unfamiliar" in panel.html


def test_a_panel_works_alone_and_shows_its_errors_and_warnings(model, test):
    panel = hc.widgets.ImagePanel(model, test)
    panel._receive(panel, {"action": "upload", "args": ["notes.txt"]}, [b"text"])
    assert "Cannot read image 'notes.txt'" in panel.problem
    panel.session.looking.try_phrase("van")
    panel.session.teaching.mark(0, True)
    panel._receive(panel, {"action": "try_lesson", "args": [True]}, [])
    assert "A new fit will know the new one better" in panel.problem


def test_a_long_class_explanation_counts_what_it_leaves_out(fitted):
    why = fitted("LinearProbe").explain_class("cat")
    assert f"({len(why.contributions) - 20} more)" in repr(why)


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a tab on a model that was fitted to three quarters of a folder."""
    photos = toys.write_folder(tmp_path / "photos", toys.images(12))
    train, _ = hc.load_images(photos).split(0.25, seed=5)
    toys.models()["HypCBM"].fit(train).save(tmp_path / "m.safetensors")
    monkeypatch.setattr(hc, "load", lambda path, load=hc.load: load(path, backbone=toys.backbone()))
    return lambda data=photos: open_session(tmp_path / "m.safetensors", data, backbone=toys.backbone())


def edits_in(source):
    return [edit.concept for edit in (source.original if hasattr(source, "original") else hc.load(source)).edits_]


def test_the_split_is_remembered(opened, tmp_path):
    session, (train, test) = opened(), hc.load_images(tmp_path / "photos").split(0.25, seed=5)
    assert session.data.names == test.names and session.original.ban("fur").refit and not session.notices
    assert session.original.training_.images.names == train.names
    assert opened(train).scoring.counted_on == "36 training images"
    Path(train.names[0]).unlink()
    assert opened().labelling.stale == "1 training photo gone or left out"
    alone = opened(test)
    alone.looking.try_phrase("rust")
    with pytest.raises(ValueError, match="folder that it was fitted on"):
        alone.editing.add_phrase()


def test_a_draft_keeps_edits_and_only_a_request_replaces_the_original(opened, tmp_path):
    path = tmp_path / "m.safetensors"
    (_before_the_reload := opened()).original.ban("fur")
    session = opened()
    assert edits_in(session) == ["fur"] and session.file.unsaved and edits_in(path) == []
    session.saving.save()
    assert edits_in(tmp_path / "m-edited.safetensors") == ["fur"] and not opened().file.unsaved
    session.editing.undo_edit()
    session.editing.undo_edit(1)  # A second click on the same button takes back nothing more.
    assert not session.file.unsaved and not list(tmp_path.glob("*draft*"))
    session.editing.redo_edit()
    session.saving.save(replace_original=True)
    assert edits_in(path) == ["fur"] and not list(tmp_path.glob("*draft*"))


def test_two_tabs_lose_nothing(opened, tmp_path):
    first, second, idle = opened(), opened(), opened()
    bar = hc.explore(second, None).bar
    first.original.ban("fur")
    second.original.ban("wheels")
    second.original.ban("paws")
    first.saving.save()
    assert "Another tab" in bar.html and edits_in(opened()) == ["fur"]
    assert [edits_in(path) for path in (first.file.copy, second.file.copy)] == [["fur"], ["wheels", "paws"]]
    first.saving.save(replace_original=True)
    with pytest.raises(ValueError, match="has changed since"):
        idle.saving.save(replace_original=True)


def test_a_draft_never_hides_a_new_fit_and_a_damaged_one_is_left_alone(opened, fitted, tmp_path):
    (session := opened()).original.ban("fur")
    session.file.draft.write_bytes(b"half a file")
    damaged = opened()
    assert "could not be opened" in damaged.notices[0]
    damaged.original.ban("paws")
    assert session.file.draft.read_bytes() == b"half a file" and edits_in(damaged.file.copy) == ["paws"]
    fitted("PCBM").save(tmp_path / "m.safetensors")
    again = opened()
    assert edits_in(again) == [] and session.file.draft.name in again.notices[0]


def test_a_draft_that_cannot_be_written_is_said_so(opened):
    session = opened()
    session.file.draft.mkdir()
    session.original.ban("fur")
    assert "use Download" in session.message and len(session.timeline.effects) == 1


def test_a_files_code_is_a_whole_script(opened, tmp_path, capsys):
    earlier = opened()
    earlier.looking.select("fur")
    earlier.teaching.mark(1, True)
    earlier.teaching.try_lesson()
    earlier.teaching.keep_lesson()
    session = opened()
    session.original.ban("wheels")
    session.intervene("animal", 0)
    exec(session.code, names := {})
    assert repr(session.result) in capsys.readouterr().out and list(names) == ["__builtins__"]
    assert edits_in(tmp_path / "m-scripted.safetensors") == ["fur", "wheels"]

    # Pictures that only the browser had, and a draft that is gone by the time the code runs.
    session.looking.try_phrase("rust")
    session.teaching.mark_upload(toys.images(1, seed=8)[0], "mine.png")
    session.teaching.try_lesson()
    session.teaching.keep_lesson()
    session.looking.upload(toys.images(1, seed=7)[3], "dropped.png")
    code = session.code
    session.saving.save(replace_original=True)
    exec(code, {})
    assert repr(session.result) in capsys.readouterr().out
    assert edits_in(tmp_path / "m-scripted.safetensors") == ["fur", "wheels", "rust"]


def test_the_bar_knows_what_is_saved(opened, tmp_path):
    session = opened()
    for concept in ("fur", "paws"):
        session.original.ban(concept)
    session.original.save(tmp_path / "from-a-cell.safetensors")
    assert session.file.saved_as.name == "from-a-cell.safetensors"
    session.original.ban("wheels")
    assert session.file.unsaved
    session.saving.save()
    (again := opened()).editing.undo_edit()
    assert again.file.unsaved
    again.editing.redo_edit()
    assert not again.file.unsaved and opened().file.saved_as.name == "m-edited.safetensors"


def test_switches_go_back_to_what_was_measured_and_outlast_an_edit(model, test):
    session = hc.widgets.Session(model, test)
    session.show(1)
    measured = session.result.activations.copy()
    for concept in model.concepts_:
        on = is_on(session, concept, measured)
        session.correcting.switch(concept, not on)
        assert is_on(session, concept, session.result.activations) != on
        session.correcting.switch(concept, on)
        assert np.array_equal(session.result.activations, measured) and not session.plan.changes
    # A parent that is not seen is on for as long as a child is.
    alone = np.where(np.array(model.concepts_) == "whiskers", 9, 0)
    assert is_on(session, "animal", alone) and not is_on(session, "vehicle", alone)
    session.intervene("fur", False)
    model.ban("wheels")
    model.rename("fur", "coat")
    assert session.plan.changes == {"coat": False}


def marks_of(session):
    marks = ((name, mark) for name, lesson in session.lessons.items() for mark in lesson.marks.values())
    return {(name, mark.photo.image.tobytes(), mark.yes, mark.box) for name, mark in marks}


def test_marks_and_ticks_outlive_the_session(opened, tmp_path):
    first, second = opened(), opened()
    first.looking.select("fur")
    for mark in ((1, True), (2, True), (2, False), (3, True), (3, True), (5, True, (0, 0, 6, 6))):
        first.teaching.mark(*mark)
    second.looking.try_phrase("rust")
    second.teaching.mark_upload(toys.images(1, seed=8)[0], "mine.png")
    second.teaching.mark(-1, False, (1, 1, 5, 5))
    # New photos move the rows.
    toys.images(1, seed=9)[0].save(tmp_path / "photos/car/000-new.png")
    again = opened()
    assert marks_of(again) == marks_of(first) | marks_of(second) and len(marks_of(again)) == 5
    assert again.selection.name == "rust" and not again.notices
    again.teaching.discard_lesson()
    again.looking.select("fur")
    again.teaching.try_lesson()
    again.teaching.keep_lesson()
    assert not opened().lessons and not again.file.notes.exists()

    again.checking.run_checks()
    again.checking.open_finding(0)
    again.checking.next_finding(0)
    again.checking.next_finding(0)  # A second click ticks nothing that was not seen.
    (last := opened()).checking.run_checks()
    assert last.checking.done == {0} and again.selection.finding == 1


@pytest.mark.parametrize("content", [b"", b"[]", b'{"concept": "fur", "image": "gone", "yes": true, "box": null}'])
def test_a_note_that_cannot_be_used_is_named_and_left(opened, tmp_path, content):
    (tmp_path / "m.notes").mkdir()
    (note := tmp_path / "m.notes/mark-0.json").write_bytes(content)
    session = opened()
    session.looking.select("fur")
    session.teaching.mark(0, True)
    session.teaching.discard_lesson()
    assert "mark-0.json" in session.notices[0] and note.read_bytes() == content


def test_a_lesson_says_where_the_concept_is_now_seen(model, test):
    session = hc.widgets.Session(model, test)
    session.looking.select("fur")
    for row in range(16):
        session.teaching.mark(row, test.labels[row] in ("cat", "truck"))
    session.teaching.try_lesson()
    trial = session.teaching.lesson.trial
    was, now = (each.concept_proba(test)[:, model.concepts_.index("fur")] > 0.5 for each in (model, trial.model))
    assert trial.seen == (np.flatnonzero(now & ~was).tolist(), np.flatnonzero(was & ~now).tolist())
    assert trial.seen.fixed and trial.seen.broken


def test_each_photo_passes_through_the_encoder_once_for_all_its_maps(monkeypatch):
    session, read = hc.widgets.Session(located.model(), located.images(4, seed=1)), []
    monkeypatch.setattr(
        located.Corners, "patches", lambda *given, real=located.Corners.patches: read.append(1) or real(*given)
    )
    for row in (0, 1, 0):
        layers = heat(session, row, ["car", "lamp"])
    assert len(read) == 2 and layers[1] == spotlight(session.model.locate(session.data[0], "lamp"))


def test_a_large_bank_is_ranked_without_holding_all_its_scores(model, test, monkeypatch):
    whole = hc.widgets.Session(model, test)
    expected = whole.ranking("fur")
    monkeypatch.setattr("hypcbm_nb.widgets.scoring._HELD_SCORES", 500)
    session = hc.widgets.Session(model, test)
    assert np.allclose(session.ranking("fur"), expected, atol=1e-4) and "margins" not in vars(session.scoring)
    assert session.errors.tolist() == whole.errors.tolist() and session.budget_curve() == whole.budget_curve()
