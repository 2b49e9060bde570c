import json

import numpy as np
import pytest
import torch
import toys

import hypcbm_nb as hc
from hypcbm_nb.lifts.base import Training
from hypcbm_nb.lifts.cone_fitting import ConeRecipe
from hypcbm_nb.lifts.order import concept_order
from hypcbm_nb.lifts.registry import describe_backbone, hyperbolic, restore_backbone


def test_the_label_free_lift_ignores_labels_and_links(train):
    def points(bank, labels):
        model = hc.HypCBM(bank, toys.backbone(aligned=True), budgets=(), eta=1.9).fit(train, labels)
        assert model.explain(train[0]).note == ""
        return torch.cat([model.backbone_.encode_images(train), model.backbone_.encode_text([*bank.names, "new"])])

    permuted = np.random.default_rng(0).permutation(train.labels)
    assert torch.equal(points(toys.bank(), train.labels), points(toys.bank().shuffled(), permuted))


def test_a_lift_puts_parents_nearer_the_origin_and_images_in_their_cones(model, train):
    norms = dict(zip(model.concepts_, model.backbone_.encode_text(model.concepts_).norm(dim=1), strict=True))
    assert all(norms[parent] < norms[child] for parent, child in toys.bank().edges)
    linked = model.bank_.links(toys.CLASSES).T[np.searchsorted(toys.CLASSES, train.labels)]
    active = model.transform(train) > 0
    assert active[linked].mean() > 0.9 and active[~linked].mean() < 0.25


def test_a_lift_encodes_only_once_fitted_and_is_not_changed_by_a_fit(train):
    backbone = toys.backbone()
    hc.HypCBM(toys.bank(), backbone, eta=1.9).fit(train)
    with pytest.raises(ValueError, match="learns its space during fit"):
        backbone.encode_text(["fur"])
    with pytest.raises(ValueError, match="needs an aligned pair"):
        toys.backbone(lift="label-free")


def test_held_out_parents_do_not_reach_the_order():
    bank = hc.ConceptBank(["animal", "a mammal", "dogs", "vehicle"])
    assert concept_order(bank, None).matrix(torch.arange(4))[2].tolist() == [True, True, False, False]
    assert 2 not in concept_order(bank, None, held_out={"dogs"}).child


def test_a_flat_list_gets_links_with_a_notice(train):
    with pytest.warns(hc.HypCBMWarning, match="links were inferred"):
        model = hc.HypCBM(toys.bank().names, toys.backbone(), eta=1.9).fit(train)
    assert {"cat", "dog"} <= set(model.bank_["animal"].classes)


def test_precomputed_features_equal_the_encoders(model, train, test):
    backbone = hc.load_backbone("precomputed", text=toys.Hashed())
    seen, unseen = (toys.Pixels().encode(list(part)) for part in (train, test))
    twin = hc.HypCBM(toys.bank(), backbone, budget=3, budgets=(1, 2)).fit(seen, train.labels)
    assert np.allclose(twin.predict_proba(unseen), model.predict_proba(test))
    with pytest.raises(ValueError, match="no image encoder"):
        twin.predict(test)


@pytest.fixture(params=[{}, {"aligned": True}], ids=["labels", "label-free"])
def described(request, train):
    features, (classes, targets) = toys.backbone().features(train), np.unique(train.labels, return_inverse=True)
    training = Training(features, torch.tensor(targets), classes.tolist(), toys.bank())
    lift = hyperbolic(toys.backbone(device="cpu", **request.param))
    lift.recipe = ConeRecipe(steps=20)
    record, tensors = describe_backbone(lift.fitted(training))
    return json.loads(json.dumps(record)), tensors, features


def restored(record, tensors):
    return restore_backbone(record, tensors, torch.device("cpu"), toys.backbone())


def test_a_lift_takes_its_constants_from_its_record(described):
    def output(settings):
        lift = restored(record | {"settings": settings}, tensors)
        return torch.cat([lift.encode_images(features), lift.encode_text(["a new phrase"])])

    record, tensors, features = described
    settings = record["settings"]
    for key in restored(record, tensors).constants:
        with pytest.raises(KeyError, match=key):
            output({name: value for name, value in settings.items() if name != key})
        if key not in ("curvature", "text_block"):
            assert not torch.equal(output(settings), output(settings | {key: settings[key] * 2})), key


def test_a_lift_whose_tensors_disagree_is_refused(described):
    record, tensors, _ = described
    for name, tensor in tensors.items():
        for wrong in (tensor[1:] if name == "meanings" else tensor[..., 1:], tensor[None]):
            with pytest.raises(TypeError, match="wrong size"):
                restored(record, tensors | {name: wrong})
        with pytest.raises(KeyError):
            restored(record, {key: value for key, value in tensors.items() if key != name})
