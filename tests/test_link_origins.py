"""A link stays given or measured, wherever its bank goes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toys

import hypcbm_nb as hc
from hypcbm_nb.correct.answers import yes_chances

VERSION_1 = Path(__file__).parent / "fixtures" / "bank-1"
MIXED = hc.ConceptBank(
    [
        hc.Concept("fur", ("cat", "dog"), ("coat",), measured=("dog",)),
        hc.Concept("wheels", ("car",), measured=("car",)),
        hc.Concept("coat"),
    ]
)


def origins(bank):
    return {(c.name, label): label in c.measured for c in bank for label in c.classes}


@pytest.mark.parametrize("route", ["json", "csv", "tsv", "xlsx", "frame", "records"])
def test_saving_and_reading(route, tmp_path):
    in_memory = {"frame": MIXED.to_frame(), "records": MIXED.to_frame().to_dict("records")}
    read = hc.load_concepts(in_memory[route] if route in in_memory else MIXED.save(tmp_path / f"bank.{route}"))
    assert read == MIXED and origins(read) == {("fur", "cat"): False, ("fur", "dog"): True, ("wheels", "car"): True}


def test_merging_editing_and_respelling():
    other = hc.load_concepts({"car": ["wheels"], "truck": ["wheels"]})
    for merged in (MIXED.merge(other), other.merge(MIXED)):
        assert [link for link, measured in origins(merged).items() if measured] == [("fur", "dog")]
    assert MIXED.rename("fur", "hair").remove("coat")["hair"].measured == ("dog",)
    assert MIXED.with_links(MIXED.links(names := ["Car", "Cat", "Dog"]), names)["fur"].measured == ("Dog",)
    assert sorted(c.measured for c in MIXED.shuffled(1)) == [(), ("car",), ("dog",)]


def test_only_given_links_count_as_knowledge(model):
    bank = hc.ConceptBank(replace(c, measured=c.classes * (c.name == "wheels")) for c in model.bank_)
    before, after = (yes_chances(replace(model.bottleneck_, bank=each)).numpy() for each in (model.bank_, bank))
    wheels, fur = map(model.concepts_.index, ("wheels", "fur"))
    assert np.ptp(before[wheels]) > 0.5 and np.ptp(after[wheels]) <= 0.25 and np.array_equal(after[fur], before[fur])


def test_a_bank_and_a_model_of_version_1_open_whole(tmp_path):
    stored, bank = json.loads((VERSION_1 / "measured.json").read_text()), hc.load_concepts(VERSION_1 / "measured.json")
    assert {c.name: list(c.measured) for c in bank} == {row["name"]: row["classes"] for row in stored["concepts"]}
    assert bank.classes and bank.source == stored["source"] and hc.load_concepts(bank.save(tmp_path / "a.csv")) == bank
    opened = hc.load(VERSION_1 / "measured.safetensors", backbone=toys.backbone())
    for model in (opened, hc.load(opened.save(tmp_path / "anew"), backbone=toys.backbone())):
        answered = model.answer(toys.images(1, seed=1, noise=130), {"whiskers": True, "wheels": False})
        # Given links would make these answers count.
        assert not answered.changed and "do not count" in answered.note
        assert model.bank_ == bank
