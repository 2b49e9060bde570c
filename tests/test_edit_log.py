"""Undo, redo and replay, and who hears of them."""

import copy
import gc
import pickle

import numpy as np
import pytest
import toys

import hypcbm_nb as hc


def edit(model):
    model.ban("cat-like")
    model.ban("wheels", "car")
    model.add_concept("purring", "animal")
    model.set_weight("purring", "cat", 2)


def test_redo_retraces_undo_until_a_new_edit(model, test):
    edit(model)
    states = []
    while model.edits_:
        states.append(model.predict_proba(test))
        model.undo()
    for expected in reversed(states):
        model.redo()
        assert np.array_equal(model.predict_proba(test), expected)
    model.undo()
    model.ban("fur")
    with pytest.raises(ValueError, match="no edit to redo"):
        model.redo()


def test_edits_are_replayed_on_a_new_fit_wholly_or_not_at_all(model, fitted, test):
    edit(model)
    again = fitted("HypCBM")
    assert [made.held_out for made in again.replay(model.edits_, held_out=test)] == [len(test)] * 4
    assert np.array_equal(again.predict_proba(test), model.predict_proba(test))
    other = hc.baselines.PCBM(toys.bank().remove("wheels"), toys.backbone(), budgets=()).fit(test)
    with pytest.raises(ValueError, match="Edit 2, ban 'wheels', does not fit: Unknown concept"):
        other.replay(model.edits_)
    assert other.edits_ == []


def test_edits_can_be_undone_at_another_budget(model, test):
    unedited = model.with_budget(2).predict_proba(test)
    edit(model)
    twin = model.with_budget(2)
    while twin.edits_:
        twin.undo()
        assert twin.coef_.shape[1] == len(twin.concepts_)
    assert np.array_equal(twin.predict_proba(test), unedited)


def test_watchers_hear_of_their_own_model_while_they_live(model):
    heard = []

    def listen():
        heard.append(len(model.edits_))

    model.watch(listen)
    for twin in (copy.copy(model), pickle.loads(pickle.dumps(model))):
        twin.ban("fur", refit=False)
    model.ban("fur", refit=False)
    model.undo()
    del listen
    gc.collect()
    model.redo()
    assert heard == [1, 0]
