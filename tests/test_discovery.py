"""Discovery, on photos whose content is known exactly, and on the sample."""

import zlib
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from click.testing import CliRunner

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.concepts import vocabulary
from hypcbm_nb.concepts.discovery import _arranged
from hypcbm_nb.hierarchy.implications import rivals_in
from hypcbm_nb.models.discovery import pictured_senses

SCENES = [
    "bird, yellow plumage",
    "bird, blue plumage",
    "bird, black plumage",
    "cat, whiskers, carpet",
    "bird, yellow plumage, halo",
    "crane, heavy objects, lifts",
]


@cache
def words(text):
    """A bag of random word vectors."""
    seeds = [zlib.crc32(word.encode()) for word in text.replace(",", " ").split()] or [0]
    return sum(np.random.default_rng(seed).standard_normal(512) for seed in seeds) / len(seeds) ** 0.5


class Words:
    name = "bags of words"

    def encode(self, texts):
        return np.array([words(text) for text in texts])


class Captions:
    """The first pixel says which scene a photo shows, and the second seeds its noise."""

    name = "captions"

    def encode(self, images):
        codes = [np.asarray(image)[0, :2, 0] for image in images]
        return np.array([words(SCENES[scene]) + 0.5 * words(f"noise{seed}") for scene, seed in codes])


@pytest.fixture(scope="module")
def pair():
    return hc.load_backbone(Captions(), text=Words(), aligned=True, lift="grounded")


def photos(scenes, each=12, grey=False):
    """`scenes` maps a class to its scene."""
    pixels = np.zeros((len(scenes) * each, 4, 4, 3), np.uint8)
    pixels[:, 0, 0] = np.repeat(list(scenes.values()), each)[:, None]
    pixels[:, 0, 1] = np.arange(len(pixels))[:, None]
    pixels[:, 3, 3, 0] = 0 if grey else 200
    return hc.load_images(pixels, np.repeat(list(scenes), each))


BIRDS = {"finch": 0, "jay": 1, "crow": 2}


def test_what_is_in_the_photos_is_found_with_its_classes(pair):
    bank = hc.discover_concepts(photos(BIRDS), backbone=pair)
    for label, scene in BIRDS.items():
        own = {concept.name for concept in bank if label in concept.classes}
        assert own == {SCENES[scene].split(", ")[1]}
    assert "model-labelled" in bank.source


def test_the_subject_is_no_reason_whatever_the_classes_are_called(pair):
    named, coded = {"bird": 0, "cat": 3, "jay": 1}, {"z": 0, "y": 3, "x": 1}
    first = hc.discover_concepts(photos(named), backbone=pair)
    second = hc.discover_concepts(photos(coded)[::-1], backbone=pair)
    assert first.names == second.names and not {"bird", "cat"} & set(second.names)
    assert (first.links(list(named)) == second.links(list(coded))).all()


def test_a_written_name_is_struck_out_where_the_photos_let_it_through(pair):
    found = hc.discover_concepts(photos({"a": 0, "b": 1, "c": 3}), backbone=pair)
    name = next(concept.name for concept in found if concept.classes == ("c",))
    renamed = hc.discover_concepts(photos({"a": 0, "b": 1, name.upper(): 3}), backbone=pair)
    assert renamed.names == [other for other in found.names if other != name]


def test_exclusive_siblings_get_a_heading_that_no_model_scores(pair, tmp_path):
    data = photos(BIRDS)
    bank = hc.discover_concepts(data, backbone=pair)
    assert bank["plumage colour"].kind == "choice" and bank["blue plumage"].part == "plumage"
    assert hc.load_concepts(bank.save(tmp_path / "bank.xlsx")) == bank
    for kind in (hc.HypCBM, hc.SupCBM, hc.baselines.PCBM):
        model = hc.load(kind(None, pair).fit(data).save(tmp_path / "model.safetensors"), backbone=pair)
        assert model.concepts_ == bank.scored and model.score(data) == 1
        assert "yellow plumage" in rivals_in(model.bank_)["blue plumage"]


def test_candidates_face_the_photos_and_a_users_bank_is_kept(pair):
    data = photos({"plain": 0, "holy": 4, "jay": 1})
    bank = hc.discover_concepts(data, backbone=pair, candidates={"jay": ["halo", "unicorn horn"]})
    assert bank["halo"].classes == ("holy",) and "unicorn horn" not in bank
    own = hc.ConceptBank([hc.Concept("Halo", ("jay",)), "unicorn horn", "blue plumage"])
    longer = hc.discover_concepts(data, backbone=pair, extend=own, size=2)
    assert list(longer)[:3] == list(own) and 3 < len(longer.scored) <= 5
    assert not any(concept.classes == ("jay",) for concept in list(longer)[3:])
    assert longer.given().classes == own.classes and all(c.measured == c.classes for c in list(longer)[3:])
    assert any(concept.measured for concept in longer)


def test_hard_data_gives_a_bank_or_names_the_cause(pair):
    with pytest.warns(hc.HypCBMWarning, match="only one or two photos"):
        assert hc.HypCBM(None, pair).fit(photos(BIRDS, each=1)).score(photos(BIRDS)) == 1
    with pytest.warns(hc.HypCBMWarning, match="greyscale"):
        grey = hc.discover_concepts(photos(BIRDS, grey=True), backbone=pair)
    assert not any(hue in name for name in grey.names for hue in ("yellow", "blue"))
    with pytest.warns(hc.HypCBMWarning, match="look alike.*finch and twin"):
        hc.discover_concepts(photos(BIRDS | {"twin": 0}), backbone=pair)
    twins = photos({"cat": 3, "dog": 3}, each=1)[[0, 0, 0, 0]]
    with pytest.raises(ValueError, match="classes look alike"):
        hc.discover_concepts(twins, ["cat", "dog"] * 2, backbone=pair)
    with pytest.raises(ValueError, match="classes look alike"):
        hc.HypCBM(None, pair).fit(twins, ["cat", "dog"] * 2)


def test_bad_requests_are_refused(pair, train):
    with pytest.raises(ValueError, match="no space that images and phrases share"):
        hc.discover_concepts(train, backbone=toys.backbone())
    with pytest.raises(ValueError, match="whole number"):
        hc.discover_concepts(train, backbone=pair, size=0)


def test_features_keep_wordnet_and_photos_choose_its_senses(pair):
    data = photos({"crane": 5, "heron": 1, "stork": 2})
    with pytest.warns(hc.HypCBMWarning, match="WordNet's words for the class names"):
        assert hc.HypCBM(None, pair).fit(pair.features(data), data.labels).bank_.source == "WordNet 3.0"
    assert "lifting device" not in hc.generate_concepts(data.classes)
    assert "lifting device" in hc.generate_concepts(data.classes, senses=pictured_senses(data, data.labels, pair))


def test_a_things_parents_are_of_the_sense_that_was_meant():
    things = [phrase for phrase in vocabulary.coarse_phrases() if phrase.role == "thing"]
    parents = {concept.name: set(concept.parents) for concept in _arranged(things, torch.zeros(1, len(things)))}
    assert parents["duck"] == {"bird", "animal"} and parents["car"] == {"vehicle"}
    assert not any(parents[name] for name in ("turtle", "factory", "tin can", "jumper", "screw", "denim"))


def test_the_vocabulary_is_well_formed():
    coarse = vocabulary.coarse_phrases()
    subjects = {phrase.group for phrase in coarse if phrase.role == "thing"}
    assert len({phrase.text for phrase in coarse}) == len(coarse)
    assert set().union(*vocabulary.everyday_kinds().values()) <= subjects
    for phrase in (phrase for subject in subjects for phrase in vocabulary.fine_phrases(subject)):
        if phrase.role == "description":
            options = vocabulary.alternatives(phrase.text)
            assert len(options) > 1 and all(option.endswith(f" {phrase.part}") for option in options)


@pytest.mark.real
def test_the_sample_is_explained_by_what_it_shows(sample):
    train, test = (part[np.isin(part.labels, ["horse", "ship"])][:40] for part in sample)
    model = hc.HypCBM(looks=False).fit(train)
    assert model.score(test) >= 0.9 and not {"horse", "ship", "boat"} & set(model.concepts_)
    assert model.bank_["sea"].classes == ("ship",) and model.bank_["mast"].classes == ("ship",)


def test_the_command_line_writes_a_bank_and_audits_its_model(pair, tmp_path, monkeypatch):
    monkeypatch.setattr("hypcbm_nb.commands.given.backbone", lambda options: pair)
    monkeypatch.setattr(hc, "load", partial(hc.load, backbone=pair))
    monkeypatch.chdir(tmp_path)
    toys.write_folder(tmp_path / "photos", photos(BIRDS))
    (tmp_path / "own.txt").write_text("unicorn horn\nhalo\n")
    assert "from 36 photos" in CliRunner().invoke(main, "concepts photos --extend own.txt --test-size 0").output
    assert "may hold your edits" in CliRunner().invoke(main, "concepts photos").output
    assert CliRunner().invoke(main, "fit photos --concepts concepts.csv --test-size 0").exit_code == 0
    output = CliRunner().invoke(main, "audit model.safetensors photos --probes 0 -o audit.csv").output
    assert "tracks one class" in output and "jay" in output and ".png" in output
    assert set(pd.read_csv("audit.csv").concept.dropna()) == set(hc.load_concepts("concepts.csv").scored)
