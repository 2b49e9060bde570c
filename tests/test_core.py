"""The shape of the core: thin estimators, and parts that users can add."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.spatial
import torch
import toys

import hypcbm_nb as hc
from hypcbm_nb.common.part import Part


@dataclass(frozen=True, eq=False)
class Nearness(hc.Scorer):
    tag, signed = "test nearness", False
    radius: float = 1.3

    def margins(self, features):
        return self.radius - torch.cdist(self.backbone.embed(features), self.points)

    def scores(self, features):
        return self.margins(features).relu()


def test_a_scorer_of_ones_own_is_a_whole_model(train, test, tmp_path, monkeypatch):
    model = hc.ScoredCBM(toys.bank(), toys.backbone(), budget=3, budgets=(), scorer=Nearness).fit(train)
    model.add_concept("purring", "animal")
    points = model.backbone_.encode_images(test), model.backbone_.encode_text(model.concepts_)
    assert np.allclose(model.transform(test), (1.3 - scipy.spatial.distance.cdist(*points)).clip(0), atol=1e-4)
    assert model.score(train) > 0.9 and "purring" in hc.write_report(model, test, tmp_path / "r.html").read_text()
    file = model.save(tmp_path / "model.safetensors")
    assert np.array_equal(hc.load(file, backbone=toys.backbone()).predict_proba(test), model.predict_proba(test))
    monkeypatch.delitem(Part.known, Nearness.tag)
    with pytest.raises(ValueError, match=r"tagged 'test nearness'\. Import the code"):
        hc.load(file, backbone=toys.backbone())


def test_a_built_in_tag_cannot_be_taken_over():
    class Impostor(hc.Scorer):
        tag = "cosines"

    with pytest.raises(ValueError, match="a `tag` of its own"):
        Impostor(None, torch.eye(2)).record()
    assert Part.known["cosines"].__module__ == "hypcbm_nb.bottleneck.scorers"


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_an_estimator_is_thin_and_documents_itself(fitted, name):
    model = fitted(name)
    assert sum(kind.__module__.startswith("hypcbm_nb") for kind in type(model).__mro__) <= 3
    entries = re.findall(r"(?m)^([\w, ]+) : ", type(model).__doc__)
    attributes = {key for key in dir(model) if re.fullmatch(r"[a-z]\w*[a-z]_", key)}
    assert {*model.get_params(deep=False), *attributes} == set(", ".join(entries).split(", "))


@pytest.mark.parametrize("name", ["HypCBM", "PCBM", "SparsePCBM"])
def test_the_scores_kept_between_edits_are_the_current_ones(fitted, name, train):
    model = fitted(name)
    for change in (lambda: model.add_concept("purring"), model.undo, lambda: model.add_concept("barking")):
        change()
        kept = model.training_.scores(model.bottleneck_)
        assert np.allclose(kept.toarray() if hasattr(kept, "toarray") else kept, model.transform(train), atol=1e-5)
