"""Looks, on drawn leaves whose spots have known colours and places."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import spots
import torch
import toys
from PIL import Image
from sklearn.base import clone

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.look_pool import grow_looks
from hypcbm_nb.looks.recipe import Recipe

TEST = spots.images(10, seed=1)


@pytest.fixture
def model():
    return spots.model()


def top(model, label):
    return model.explain_class(label).contributions.concept[0]


def fit(data, bank=None, **options):
    return hc.HypCBM(bank, spots.backbone(), budget=2, budgets=(), **options).fit(data)


def test_the_top_reason_is_the_spot_and_its_mask_is_that_cell(model):
    assert model.score(TEST) == 1
    for seed in range(5):
        image, (row, column) = spots.drawn(np.random.RandomState(100 + seed), spots.KINDS["rust"])
        found = model.locate(image.resize((128, 64)), top(model, "rust"))
        assert (found.peak[1] // 8, found.peak[0] // 16) == (row, column) and found.mask.shape == (64, 128)
        assert found.mask[8 * row + 4, 16 * column + 8] and found.share == pytest.approx(1 / 64, rel=0.2)
        # What is marked is shown as it is, and the rest is darker.
        lit, plain = np.asarray(found.overlay()), np.asarray(found.image)
        assert np.array_equal(lit[found.mask], plain[found.mask]) and (lit[0, 0] < 0.7 * plain[0, 0]).all()
    assert model.locate(TEST[0], top(model, "rust")).share == 0


def test_an_activation_is_equation_7_at_the_best_patch(model):
    scorer, features = model.bottleneck_.scorer, model.backbone_.features(TEST)
    points = scorer.widened(scorer.spaces[0].points(scorer.grids[0].of(features)), 0).flatten(0, 1)
    theirs = hc.cone_activation(points.double(), scorer.points.double(), model.eta_, curvature=0.1)
    np.testing.assert_allclose(model.transform(TEST), theirs.view(len(TEST), 64, -1).amax(1), atol=2e-3)
    assert np.array_equal(model.concept_proba(TEST) > 0.5, model.transform(TEST) > model.eta_ - 1)


def test_looks_nest_and_only_those_in_use_are_kept_with_their_ancestors(model):
    used = {model.concepts_[column] for head in model.path_.values() for column in head.weight.any(0).nonzero()}
    assert set(model.concepts_) == used.union(*map(model.tree_.ancestors, used))
    fitted, edges = model.bottleneck_, model.tree_.edges
    children, parents = (fitted.columns(edges[end]) for end in ("child", "parent"))
    norms, seen = fitted.scorer.points.norm(dim=1), model.concept_proba(spots.images()) > 0.5
    assert len(edges) > 3 and (norms[parents] < norms[children]).all() and (seen[:, parents] >= seen[:, children]).all()
    root = (model.tree_.ancestors(look := top(model, "rust")) or [look])[-1]
    assert model.intervene(TEST[2], {root: 0}).label == "healthy" and model.predict(TEST[2:3])[0] == "rust"


def test_captions_have_measured_colours_and_crops_show_the_spot(model):
    assert top(model, "rust").startswith("red look ") and top(model, "mould").startswith("blue look ")
    crops = model.examples(top(model, "rust"), count=5)
    assert len(crops) == 5 and all(np.allclose(crop.getpixel((48, 48)), spots.KINDS["rust"], atol=35) for crop in crops)
    assert not model.examples(top(model, "rust"), TEST[TEST.labels != "rust"])
    assert "<img" in model.explain(TEST[2])._repr_html_() and "<img" in model.explain_class("rust")._repr_html_()
    features = model.backbone_.features(train := spots.images())
    assert all(name.startswith("look ") for name in clone(model).fit(features, train.labels).concepts_)


def test_an_absence_is_a_reason_and_a_near_miss_is_faint(model):
    healthy, rust = model.explain(TEST[0]), model.explain(TEST[2])
    assert {rival for _, rival in healthy.absences} == {"mould", "rust"} and not rust.absences
    assert f"no {top(model, 'rust')} (for rust)" in healthy.summary and rust.summary.startswith("red look")
    assert "Nothing was found for rust" in repr(model.explain(TEST[0], "rust")) and "Nothing" not in repr(rust)
    assert rust.reasons.contribution.sum() + rust.bias == pytest.approx(model.predict_logits(TEST)[2, 2], abs=1e-4)
    look, column = top(model, "rust"), model.concepts_.index(top(model, "rust"))
    fading = [spots.drawn(np.random.RandomState(0), (230, green, 30))[0] for green in range(30, 150, 3)]
    (faint, *_), scores = np.flatnonzero(model.concept_proba(fading)[:, column] < 0.5), model.transform(fading)
    assert scores[faint, column] > 0 and f"faint {look}" in model.explain(fading[faint], "rust").summary


def test_the_backdrop_is_left_out_unless_it_is_needed():
    pink, twins = {"rust": (250, 170, 190)}, {"plain": None, "rust": None}
    with warnings.catch_warnings(action="error"):
        model = fit(spots.images(paper=pink))
    assert "backdrop" not in model.tree_ and model.score(spots.images(5, 1, paper={"healthy": pink["rust"]})) == 1
    with pytest.warns(hc.HypCBMWarning, match=r"lean on the backdrop.*rust \(\d+%\)"):
        model = fit(spots.images(kinds=twins, paper=pink))
    assert top(model, "rust").startswith("pink backdrop") and "backdrop" in model.tree_.ancestors(top(model, "rust"))
    assert model.score(test := spots.images(20, 1, twins, paper=pink)) == 1
    assert "background" in model.audit(test, probes=0).query("`class` == 'rust'").problem.tolist()
    model.ban("backdrop")
    assert model.score(test) < 0.8


def test_the_second_grid_is_used_only_where_the_first_is_blind(model):
    twins, rough = {"smooth": None, "rough": None}, {"rough": True}
    other = fit(spots.images(kinds=twins, rough=rough))
    assert other.score(spots.images(10, 1, twins, rough=rough)) == 1
    assert other.bottleneck_.scorer.homes.max() == 1 and model.bottleneck_.scorer.homes.max() == 0


def test_one_ban_ends_a_sticker_and_the_class_finds_its_own_reason():
    train = spots.images(30, sticker={"rust": True})
    # A few have lost their spot, so the sticker is the better cue.
    blank = spots.images(3, 2, {"rust": None}, sticker={"rust": True})
    model = fit(hc.load_images([*train, *blank], [*train.labels, *blank.labels]))
    swapped, before = spots.images(10, 1, sticker={"healthy": True}), model.predict_proba(TEST)
    assert top(model, "rust").startswith("purple") and model.score(swapped) < 0.7
    model.ban(top(model, "rust"))
    assert top(model, "rust").startswith("red") and model.score(swapped) == 1
    model.undo()
    assert np.array_equal(model.predict_proba(TEST), before)


def test_a_new_name_is_an_edit_and_the_old_one_still_resolves(model, tmp_path):
    old, other, before = top(model, "rust"), top(model, "mould"), model.predict_proba(TEST)
    model.set_weight(old, "healthy", -1.0)
    assert model.rename(old, "<b>mine").code == f"model.rename({old!r}, name='<b>mine')"
    loaded = hc.load(model.save(tmp_path / "model.safetensors"), backbone=spots.backbone())
    loaded.use_training_data(spots.images()).ban(other)
    assert loaded.coef_[0, loaded.concepts_.index("<b>mine")] == -1 and loaded.locate(TEST[2], old).concept == "<b>mine"
    assert "<b>mine" not in loaded.explain(TEST[2])._repr_html_() and loaded.bank_["<b>mine"].kind == "look"
    for taken in (old, "<b>MINE"):
        with pytest.raises(ValueError, match="already has"):
            loaded.rename(other, taken)
    while loaded.edits_:
        loaded.undo()
    assert "<b>mine" not in loaded.tree_ and np.array_equal(loaded.predict_proba(TEST), before)


def test_an_edit_is_replayed_only_on_the_same_look(model):
    edits = [model.rename(top(model, "rust"), "mine"), model.ban("mine")]
    again = clone(model).fit(spots.images())
    again.replay(edits)
    np.testing.assert_allclose(again.predict_proba(TEST), model.predict_proba(TEST), atol=1e-3)
    other = clone(model).fit(spots.images(seed=3))
    if edits[0].concept not in other.tree_:
        other.rename(top(other, "mould"), edits[0].concept)
    with pytest.raises(ValueError, match="each fit finds its own looks"):
        other.replay(edits)


def test_a_file_holds_pixels_only_when_asked(model, tmp_path):
    def saved(source, **options):
        return hc.load(source.save(tmp_path / "model.safetensors", **options), backbone=spots.backbone())

    look, plain, shown = top(model, "rust"), saved(model), saved(saved(model, examples=True))
    assert np.array_equal(shown.examples(look), model.examples(look, count=6))
    for bare in (plain, saved(shown, examples=False)):
        assert not bare.bottleneck_.crops and "<img" not in bare.explain(TEST[2])._repr_html_()
        with pytest.raises(ValueError, match="no photos at hand"):
            bare.examples(look)
    assert len(plain.examples(look, TEST)) == 10 and len(plain.use_training_data(spots.images()).examples(look)) == 12
    assert np.array_equal(pickle.loads(pickle.dumps(model)).examples(look), model.examples(look))


def test_a_new_class_grows_its_own_looks(model, tmp_path):
    kinds, concepts, before = {"soot": (10, 10, 10)}, model.concepts_, model.predict_proba(TEST)
    assert not model.is_known(spots.images(5, 1, kinds, paper={"soot": (0, 0, 90)})).any()
    edit = model.add_class("soot", spots.images(12, 2, kinds))
    assert top(model, "soot").startswith("black look") and top(model, "soot") in edit.grown
    assert model.score(spots.images(5, 3, spots.KINDS | kinds)) == 1 and len(model.examples(top(model, "soot"))) > 5
    assert model.with_budget(4).score(TEST) == 1
    loaded = hc.load(model.save(tmp_path / "model.safetensors"), backbone=spots.backbone())
    loaded.undo()
    assert loaded.concepts_ == loaded.tree_.nodes == concepts and np.array_equal(loaded.predict_proba(TEST), before)


def test_a_lesson_moves_a_look(model):
    look, kinds = top(model, "rust"), {"orange": (230, 110, 30)}
    column, others = model.concepts_.index(look), spots.images(10, 5, kinds)
    assert (model.concept_proba(others)[:, column] < 0.5).all()
    model.teach(look, yes=spots.images(8, 4, kinds | {"rust": spots.KINDS["rust"]}), no=TEST[TEST.labels == "healthy"])
    assert (model.concept_proba(others)[:, column] > 0.5).mean() >= 0.8 and model.score(TEST) == 1


def test_a_bank_keeps_its_own_phrases_unless_looks_are_added(model, tmp_path):
    train, bank = spots.images(), toys.bank()
    alone, both = fit(train, bank), fit(train, bank, looks=True)
    assert alone.concepts_ == bank.names == both.concepts_[: len(bank)] and both.score(TEST) == 1
    np.testing.assert_allclose(both.concept_proba(TEST)[:, : len(bank)], alone.concept_proba(TEST), atol=2e-3)
    assert set(alone.tree_.descendants("animal")) == set(both.tree_.descendants("animal"))
    model.add_concept("a spoon")
    assert model.bottleneck_.scorer.sources[-2:] == ["look", "phrase"]
    # A look's caption is no phrase, so a saved bank asks for looks again.
    again = fit(train, model.bank_.save(tmp_path / "bank.xlsx"))
    assert again.bottleneck_.scorer.sources.count("phrase") == 1 and again.score(TEST) == 1


def test_annotations_become_concepts_beside_the_looks():
    train = spots.images()
    train.annotations = pd.DataFrame({"spotted": (train.labels != "healthy").astype(float)})
    model = fit(train)
    assert model.concepts_[0] == "spotted" and model.bottleneck_.scorer.sources[:2] == ["examples", "look"]


@pytest.mark.parametrize("options", [{"head": "linked"}, {"closure": True}, {"prune": True}, {"eta": 1}])
def test_other_heads_and_settings(options):
    assert fit(spots.images(), **options).score(TEST) > 0.9


@pytest.mark.parametrize("per_class", [1, 3])
def test_very_few_photos(per_class):
    assert fit(train := spots.images(per_class)).score(train) == 1


def test_what_looks_cannot_do_is_refused():
    with pytest.raises(ValueError, match="need the photos' patches"):
        hc.HypCBM(None, toys.backbone(), looks=True).fit(TEST)
    with pytest.raises(ValueError, match="a number from 1"):
        fit(TEST, eta=0.5)
    with pytest.raises(ValueError, match="look alike"):
        fit(hc.load_images([TEST[0]] * 12, ["a", "b"] * 6))
    model = hc.HypCBM(None, hc.load_backbone(spots.Cells(), text=toys.Hashed()), budgets=()).fit(TEST)
    with pytest.raises(ValueError, match="no text encoder"):
        model.add_concept("a spoon")


def test_a_set_that_stays_on_disk_gives_the_same_model_and_opens_in_the_explorer(model, monkeypatch, tmp_path):
    monkeypatch.setattr("hypcbm_nb.backbones.stored.HELD_BYTES", 1000)
    stored = clone(model).fit(spots.images())
    assert not isinstance(stored.training_.features, torch.Tensor)
    np.testing.assert_allclose(stored.predict_proba(TEST), model.predict_proba(TEST), atol=1e-3)
    explorer = hc.explore(stored, TEST)
    session = explorer.session
    session.looking.select(look := top(model, "rust"))
    session.looking.order_by("useful")
    session.checking.run_checks()
    session.editing.rename(look, "mine")
    assert session.selection.selected == "mine" and "hc-crops" in explorer.concept.html and explorer.disk.scene["crops"]
    session.editing.ban("mine")
    assert not any(panel.problem for panel in (explorer.image, explorer.concept, explorer.disk))
    assert "hc-pictured" in hc.write_report(stored, TEST, tmp_path / "report.html").read_text("utf-8")
    explorer.close()


def test_the_experiments_run_on_looks(model):
    train = spots.images()
    assert hc.evaluate.anec(model, train, TEST, (1, 8)).weights_per_class.is_monotonic_increasing
    assert hc.evaluate.consistency(model, TEST).query("method == 'cones'").consistency.item() > 0.95
    assert hc.diagnose(model, TEST).table.set_index("measure").value["accuracy"] == 1
    assert model.answer(TEST[0], {top(model, "rust"): True}).proba[2] > 2 * model.predict_proba(TEST)[0, 2]
    assert model.intervene(TEST[0], model.suggest(TEST[0], "mould")).label == "mould"


def test_looks_are_grown_from_the_labels_only_where_there_are_many_classes(model):
    def axes(examples, **recipe):
        return grow_looks(model.backbone_, examples, model.eta_, Recipe(**recipe)).scorer.points

    examples = model.training_
    shuffled = replace(examples, targets=examples.targets.roll(1))
    assert torch.equal(axes(examples), axes(shuffled))
    assert len(axes(examples, few_classes=2)) > len(axes(examples))


def test_a_thin_thing_is_not_named_after_the_backdrop_around_it():
    random, photos, labels = np.random.default_rng(0), [], ["bare", "stalk"] * 15
    for label in labels:
        pixels = np.array(spots.drawn(np.random.RandomState(len(photos)), paper=(250, 250, 250))[0])
        row, column = spots.CELL * random.integers(2, 6, 2)
        if label == "stalk":
            pixels[row : row + 8, column : column + 8] = 250
            pixels[row : row + 8, column : column + 2] = (0, 0, 0)
        photos.append(Image.fromarray(pixels))
    model = hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(photos, labels)
    assert "white" not in top(model, "stalk") and model.score(photos, labels) == 1
