"""The explorer's Python side."""

import ipywidgets
import numpy as np
import plotly.graph_objects as go
import pytest
import toys

import hypcbm_nb as hc


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_every_model_can_be_explored_reported_and_closed(fitted, name, test, tmp_path):
    model, alive = fitted(name), ipywidgets.widgets.widget._instances
    before = set(alive)
    explorer = hc.explore(model, test)
    explorer._drawer.selected_index = 0
    top = explorer.session.explanation.contributions.concept[0]
    explorer.session.select(top)
    explorer.session.intervene(top, False)
    panels = [widget for key, widget in alive.items() if key not in before]
    assert top in explorer.result.changed and top in explorer.concept.html
    assert not any(getattr(panel, "problem", "") for panel in panels)
    assert sum(isinstance(panel, go.FigureWidget) for panel in panels) <= 2
    explorer.close()
    assert set(alive) == before
    assert top in hc.write_report(model, test, tmp_path / "report.html").read_text()


def test_the_code_to_paste_repeats_the_session(fitted, test):
    session = hc.widgets.Session(fitted("HypCBM"), test)
    session.intervene("cat-like", False)
    assert session.make_permanent()[0].held_out == len(test)
    session.try_phrase("it's new")
    session.add_phrase()
    session.include("wheels", False)
    session.intervene("vehicle", hc.lower(0.1))
    session.slide("fur", 0.3)
    names = {"model": fitted("HypCBM"), "data": test, "hc": hc}
    exec(session.code, names)
    assert np.allclose(names["fix"].proba, session.result.proba, atol=1e-6) and len(names["model"].edits_) == 2


def test_history_errors_budgets_and_suggestions(model):
    data = toys.images(10, seed=3, noise=400)
    session, errors = hc.widgets.Session(model, data), np.flatnonzero(model.predict(data) != data.labels)
    session.step_error(1)
    assert session.row == errors[1]
    session.suggest(int(session.targets[session.row]))
    session.apply_suggestion()
    labels = []
    for action in (session.undo, session.redo, session.reset, session.undo):
        action()
        labels.append(session.result.label == data.labels[session.row])
    assert labels == [False, True, False, True]
    session.use_budget(0)
    assert np.count_nonzero(session.model.coef_) <= 4 and model.budget == 3


def test_a_panel_works_alone_and_shows_its_errors(model, test):
    panel = hc.widgets.ImagePanel(model, test)
    panel._receive(panel, {"action": "upload", "args": ["notes.txt"]}, [b"text"])
    assert "Cannot read image 'notes.txt'" in panel.problem
