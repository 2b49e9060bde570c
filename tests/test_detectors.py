"""Clicks, boxes, choices, unknown phrases and the weight of an answer, in worlds where the truth is known."""

import copy
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes
import spots
import toys
from scenes import THINGS
from scipy.special import expit, softmax

import hypcbm_nb as hc
from hypcbm_nb.correct.answers import reliabilities

pytestmark = pytest.mark.filterwarnings("ignore:No training photo shows")
GOLD = (240, 200, 0)


def centre(place):
    return tuple(int(spots.CELL * n + spots.CELL // 2) for n in place[::-1])


def spotted(count, seed, colour=GOLD):
    random = np.random.RandomState(seed)
    return [(image, centre(place)) for image, place in (spots.drawn(random, colour) for _ in range(count))]


@pytest.fixture(scope="module", params=["looks", "phrases"])
def leaves(request):
    bank = None if request.param == "looks" else ["a stalk", "a vein"]
    data = spots.images(12, kinds=spots.KINDS | {"blight": GOLD})
    with warnings.catch_warnings(action="ignore", category=hc.HypCBMWarning):
        return hc.HypCBM(bank, spots.backbone(), budget=2, budgets=()).fit(data)


@pytest.mark.parametrize("as_box", [False, True])
def test_clicks_and_boxes_teach_the_patches_that_they_mark(leaves, as_box, tmp_path):
    def mark(image, point):
        return image, (point[0] - 4, point[1] - 4, point[0] + 4, point[1] + 4) if as_box else point

    model, shown = copy.copy(leaves), spotted(4, 1)
    # The same photos are a yes at one place and a no at another.
    beside = [(image, (x + 8 if x < 40 else x - 8, y)) for image, (x, y) in shown]
    edit = model.teach("gold", [mark(*each) for each in shown], [mark(*each) for each in beside])
    for image, (x, y) in spotted(8, 2):
        place = model.locate(image, "gold")
        assert np.abs(np.subtract(place.peak, (x, y))).max() <= 4 and place.mask[y, x] and place.share < 3 / 64
    others = spots.images(4, seed=3)
    assert (model.concept_proba(others)[:, -1] < 0.5).all() and model.coef_[0, -1] > 0
    assert len(model.examples("gold", count=3)) == 3
    loaded = hc.load(model.save(tmp_path / "model"), backbone=spots.backbone())
    again = copy.copy(leaves)
    assert loaded.edits_ == [edit] == again.replay(loaded.edits_)
    np.testing.assert_allclose(again.transform(others), loaded.transform(others), atol=1e-5)


def test_clicks_move_a_look_to_another_thing():
    model = spots.model()
    look = model.explain_class("rust").contributions.concept[0]
    gold, red = spotted(6, 1), spotted(6, 2, spots.KINDS["rust"])
    model.teach(look, gold, red)
    seen = [model.concept_proba([each for each, _ in spotted(6, 5, colour)]) for colour in (GOLD, spots.KINDS["rust"])]
    column = model.concepts_.index(look)
    assert (seen[0][:, column] > 0.5).all() and (seen[1][:, column] < 0.5).all()


@pytest.mark.parametrize("place", [(64, 3), (-2, 3), (3, float("nan")), (9, 9, 5, 20)])
def test_a_place_outside_the_photo_is_refused(place):
    with pytest.raises(ValueError, match="holds nothing of a 64 × 64"):
        spots.model().teach("gold", [(spotted(1, 0)[0][0], place)])


def sheet_of(data):
    said = data.annotations
    company = np.where(said.person == 1, "Person", np.where(said.lamp == 1, "lamp", "none"))
    return pd.DataFrame({"kept_company": company, "lit": np.where(said.lamp == 1, "Y", "N")})


def with_sheet(data):
    return hc.load_images(list(data), data.labels, annotations=sheet_of(data))


def test_a_categorical_column_becomes_its_values(tmp_path):
    toys.write_folder(tmp_path / "photos", toys.images(2, classes=["cat", "dog", "fox"]))
    names = hc.load_images(tmp_path / "photos").names
    columns = {
        "coat": ["Plain", "plain ", "none", "", "spotted", "n/a"],
        "wet": ["no", "no", "mild", "mild", "no", "no"],
    }
    pd.DataFrame({"path": names, **columns, "notes": ["a", "a", "b", "b", "c", "c"]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    found = hc.load_images(tmp_path / "photos", annotations=tmp_path / "a.csv").annotations
    assert list(found) == ["coat: Plain", "coat: none", "coat: spotted", "wet: no", "wet: mild"]
    expected = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [np.nan] * 3, [0, 0, 1], [np.nan] * 3]
    np.testing.assert_array_equal(found.iloc[:, :3], expected)


def test_attributes_come_back_as_the_sheet_spells_them(tmp_path):
    train, test = with_sheet(scenes.images(150)), with_sheet(fresh := scenes.images(100, seed=1))
    bank = ["car", "cat", *train.annotations]
    model = hc.HypCBM(bank, scenes.backbone(), budget=2, budgets=()).fit(train[5:])
    model.rename("kept_company: lamp", "a lamp alone")
    model = hc.load(model.save(tmp_path / "model"), backbone=scenes.backbone())
    read, truth = model.attributes(test), sheet_of(fresh)
    assert list(read) == list(truth) and ((read == truth).mean() > 0.85).all()
    values = model.concept_proba(test)[:, 2:5]
    assert ((values >= 0.5).sum(1) == 1).all()
    model.undo()
    measured = hc.evaluate.concept_truth(model, test).attrs["attributes"]["kept_company"]
    assert measured["accuracy"] == (read == truth).kept_company.mean()
    assert (
        measured["confusions"]["none"]["none"] == ((read == truth).kept_company & (truth.kept_company == "none")).sum()
    )


def test_annotated_concepts_need_no_bank():
    papers = {"mould": (90, 90, 200), "rust": (200, 90, 90)}
    data, test = spots.images(15, paper=papers), spots.images(5, seed=4, paper=papers)
    sheet = pd.DataFrame({"paper": pd.Series(data.labels).map({"healthy": "grey", "mould": "blue", "rust": "red"})})
    data = hc.load_images(list(data), data.labels, annotations=sheet.assign(disease=data.labels))
    with pytest.warns(hc.HypCBMWarning, match="'disease: healthy'.* not used"):
        model = hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(data)
    assert model.attributes(test).to_dict("list") == {"paper": ["grey", "blue", "red"] * 5}
    with pytest.raises(ValueError, match="no attributes"):
        spots.model().attributes(test)


def test_a_phrase_that_no_photo_shows_is_no_reason_until_it_is_taught():
    data = replace(scenes.images(120), annotations=None)
    with pytest.warns(hc.HypCBMWarning, match="No training photo shows 'giraffe'"):
        model = hc.HypCBM(["giraffe", "lamp"], scenes.backbone(), budget=2, budgets=()).fit(data)
    assert not model.coef_[:, 0].any()
    model.teach("giraffe", data[data.labels == "cat"][:8], data[data.labels == "car"][:8])
    assert model.score(scenes.images(60, seed=2)) > 0.95
    model.undo()
    assert not model.coef_[:, 0].any()
    model = hc.HypCBM(["lamp"], scenes.backbone(), budget=2, budgets=()).fit(data)
    with pytest.warns(hc.HypCBMWarning, match="No training photo shows 'giraffe'"):
        model.add_concept("giraffe")
    assert not model.coef_[:, 1].any()


def test_a_look_of_the_same_classes_is_offered_for_an_unknown_phrase():
    bank = {"rust": [f"word {n}" for n in range(4)]}
    with pytest.warns(hc.HypCBMWarning, match="may be what was meant") as caught:
        model = hc.HypCBM(bank, spots.backbone(), budget=2, budgets=(), looks=True).fit(spots.images())
    offered = next(str(w.message) for w in caught if "meant" in str(w.message)).split("meant: '")[1].split("'")[0]
    test = spots.images(5, seed=3)
    assert np.array_equal(model.concept_proba(test)[:, model.concepts_.index(offered)] > 0.5, test.labels == "rust")


def test_a_near_miss_counts_in_the_head_and_is_not_seen():
    data = replace(scenes.images(120), annotations=None)
    model = hc.HypCBM(THINGS, scenes.backbone(), budget=2, budgets=()).fit(data)
    likely, activations = model.concept_proba(data).astype(float), model.transform(data)
    graded = (likely > 0.06) & (likely < 0.99)
    np.testing.assert_allclose(200 * activations[graded], 3 + np.log(likely / (1 - likely))[graded], atol=0.01)
    assert (likely[graded] < 0.5).any() and not activations[likely < 0.04].any()


def test_an_answer_counts_by_its_concepts_measured_reliability():
    data = scenes.images(120)
    noise = np.random.RandomState(5).randint(2, size=len(data))
    sheet = pd.DataFrame({"cat": data.annotations.cat, "lucky": noise})
    model = hc.HypCBM(["cat", "lucky", "car"], scenes.backbone(), budget=3, budgets=())
    model.fit(replace(data, annotations=sheet))
    cat, lucky, car = reliabilities(model.bottleneck_).tolist()
    assert cat > 0.9 and lucky < 0.25 and car == 0 and model.ask(data[0]) == "cat"
    assert model.ask(data[0], {"cat": None, "lucky": None}) is None
    told, ignored = model.answer(data[0], {"cat": True, "lucky": False}), model.answer(data[0], {"car": False})
    moved, present = told.activations - told.activations_before, model.bottleneck_.scale.present.numpy()
    expected = [cat * (present[0] - told.activations_before[0]), -lucky * told.activations_before[1]]
    np.testing.assert_allclose(moved[:2], expected, atol=1e-6)
    assert not ignored.changed and "'car' do not count" in ignored.note
    assert model.answer(data[0], {"car": False}, propagate=False).changed == ["car"]


def test_ask_says_why_no_answer_can_help():
    data = replace(scenes.images(40), annotations=None)
    model = hc.HypCBM(["cat", "car"], scenes.backbone(), budget=2, budgets=()).fit(data)
    with pytest.warns(hc.HypCBMWarning, match="No answer can help.*Teach or annotate"):
        assert model.ask(data[0]) is None


def test_a_yes_to_a_parent_turns_on_none_of_its_kinds_and_what_is_inferred_stands_apart(fitted):
    model, images = fitted("HypCBM"), toys.images(10, seed=3, noise=400)
    kinds = [model.concepts_.index(name) for name in model.tree_.descendants("vehicle")]
    fix = model.answer(images, {"vehicle": True, "whiskers": False})
    assert not ((fix.activations > 0) & (fix.activations_before == 0))[:, kinds].any()
    sources = fix.changes.set_index("concept").source
    assert set(sources[sources == "said"].index) == {"vehicle", "whiskers"}
    assert fix.inferred and fix.inferred == sources[sources == "inferred"].index.tolist()


def test_a_loaded_model_bans_as_it_did_before_it_was_saved_or_refuses(model, train, tmp_path):
    loaded = hc.load(model.save(tmp_path / "model"), backbone=toys.backbone())
    with pytest.raises(ValueError, match=r"use_training_data.*refit=False"):
        loaded.ban("whiskers")
    assert not loaded.edits_
    loaded.use_training_data(train).ban("whiskers")
    model.ban("whiskers")
    np.testing.assert_allclose(loaded.coef_, model.coef_, atol=1e-4)


def test_supcbm_reads_a_description_from_the_patches_of_its_part(tmp_path):
    parts = {"healthy": {"spot": ["none"], "leaf": ["plain"]}, "rust": {"spot": ["red"], "leaf": ["marked"]}}
    train, test = (spots.images(10, seed, {"healthy": None, "rust": GOLD}, rough={"rust": True}) for seed in (0, 1))
    model = hc.SupCBM(parts, spots.backbone(), patches=True, epochs=30).fit(train)
    model = hc.load(model.save(tmp_path / "model"), backbone=spots.backbone())
    scorer, column = model.bottleneck_.scorer, model.concepts_.index("spot: red")
    patches = model.backbone_.views(model.backbone_.features(test)).patches.numpy()
    part = (softmax(patches @ scorer.parts[column].numpy(), 1)[..., None] * patches).sum(1)
    expected = expit(part @ scorer.points[column].numpy() + float(scorer.bias[column]))
    np.testing.assert_allclose(model.transform(test)[:, column], expected, atol=1e-4)
    assert model.score(test) > 0.9
    with pytest.raises(ValueError, match="has no patches"):
        hc.SupCBM(parts, toys.backbone(), patches=True).fit(train)


def test_a_stored_model_of_regions_still_takes_lessons_and_phrases():
    data, test = scenes.images(120), scenes.images(100, seed=1)
    model = hc.load(Path(__file__).parent / "fixtures/grounded/model.safetensors", backbone=scenes.backbone())
    before, lit = model.predict_proba(test), data.annotations.lamp.to_numpy() == 1
    model.use_training_data(data).teach("zzz", data[lit][:10], data[~lit][:10])
    model.add_concept("sky")
    seen = model.concept_proba(test)[:, -2:] > 0.5
    assert (seen == test.annotations[["lamp", "sky"]]).mean().min() > 0.9
    model.undo(), model.undo()
    np.testing.assert_array_equal(model.predict_proba(test), before)
