"""The bundled sample through pretrained encoders.

Files run in order of name. This is the slowest, so its name puts it early enough that both processes end together.
"""

import numpy as np
import pytest
import timm
import torch
import toys
from click.testing import CliRunner

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.common.devices import has_int8

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def few(sample):
    return sample[0][:200], sample[1][:100]


@pytest.fixture(scope="module")
def bridge():
    # Its own sentence encoder takes minutes over ImageNet's thousand descriptions.
    return hc.load_backbone("bridge-resnet50", text="sentence-transformers/all-MiniLM-L6-v2", resolution=96)


def test_the_demo_and_its_model(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--out", str(tmp_path)], catch_exceptions=False)
    for words in ("budget 5", "budget 20", "linear probe", "1.6 GB", "rust: predicted"):
        assert words in result.stdout
    model, (train, test) = hc.load(tmp_path / "leaves.safetensors"), hc.load_images("sample-leaves").split()
    assert len(list((tmp_path / "maps").iterdir())) == 5 and (tmp_path / "report.html").stat().st_size > 100_000
    assert model.score(test) >= hc.baselines.LinearProbe().fit(train).score(test) - 0.1
    # Phoma's lesions are dark brown, on a green leaf.
    look = model.explain_class("phoma").contributions.concept[0]
    places = [model.locate(image, look) for image in test[test.labels == "phoma"]]
    marked = np.concatenate([np.asarray(place.image)[place.mask] for place in places]).astype(int)
    brown = ((marked[:, 0] > marked[:, 1]) & (marked.max(1) < 130)).mean()
    assert brown > 0.15 and max(place.share for place in places) < 0.2 and len(model.examples(look)) == 6
    # The patches' components are the leaves', so a thing from another subject is found less surely.
    spoon, giraffe = (model.locate(hc.load_images("sample-photos")[0], each) for each in ("a spoon", "a giraffe"))
    assert spoon.probability > 0.25 and giraffe.probability < 0.05


def test_the_samples_bank(few):
    model, test = hc.HypCBM("sample").fit(few[0]), few[1]
    # The spoon lies right of the cup, and the flag hangs at the left edge.
    coffee, astronaut = hc.load_images("sample-photos")[:2]
    assert model.locate(coffee, "a spoon").peak[0] > coffee.width / 2
    assert model.locate(astronaut, "a flag").peak[0] < astronaut.width / 4
    assert model.score(test) > 0.8

    def branch(root):
        given = model.tree_.extended().use("given")
        return np.isin(model.concepts_, [root, *given.descendants(root)])

    fix = model.intervene(test, {"animal": 0})
    assert fix.activations_before[:, branch("animal")].any() and not fix.activations[:, branch("animal")].any()
    assert np.array_equal(fix.activations[:, branch("vehicle")], fix.activations_before[:, branch("vehicle")])
    animals, seen = ~np.isin(test.labels, ["airplane", "automobile", "ship", "truck"]), model.concept_proba(test) > 0.5
    assert (seen[:, model.concepts_.index("animal")] == animals).mean() > 0.85


def test_a_folder_and_nothing_else(tmp_path, few):
    train, test = (part[np.isin(part.labels, ["cat", "horse", "ship"])] for part in few)
    model = hc.HypCBM(backbone="dinov2-small").fit(hc.load_images(toys.write_folder(tmp_path, train)))
    assert all(map(model.bottleneck_.is_look, model.concepts_))
    assert model.score(test) >= 0.9 * hc.baselines.LinearProbe(backbone="dinov2-small").fit(train).score(test)


def test_supcbm_is_near_the_probe(few, bridge):
    train, test = few
    model = hc.SupCBM("sample-parts", "dinov2-small", scorer=bridge).fit(train)
    assert model.score(test) >= hc.baselines.LinearProbe(backbone="dinov2-small").fit(train).score(test) - 0.03


def test_the_label_free_lift_over_the_bridge_is_grounded(few, bridge):
    model = hc.HypCBM("sample", bridge, budgets=()).fit(few[0])
    assert model.note == "" and hc.evaluate.grounding(model, *few).auroc.mean() > 0.7


@pytest.mark.skipif(not has_int8(), reason="8-bit products take minutes without AVX2")
def test_siglip_in_8_bits_is_near_its_float32():
    rounded, exact = (hc.load_backbone("siglip2", device="cpu", precision=name) for name in ("int8", "float32"))
    photos, phrases = list(hc.load_images("sample-photos")[:2]), ["a spoon", "black and white stripes on the wings"]
    for side, items in (("image_encoder", photos), ("text_encoder", phrases)):
        ours, theirs = (getattr(each, side).encode(items)[:, :768] for each in (rounded, exact))
        assert torch.cosine_similarity(ours, theirs).min() > 0.997


def test_a_timm_encoder_matches_timm(sample):
    peer, image = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval(), sample[1][0]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(peer))
    ours = hc.load_backbone("timm/resnet18.a1_in1k", device="cpu").image_encoder.encode([image])
    assert torch.allclose(ours, peer(transform(image)[None]), atol=1e-4)


def test_cub_species_without_real_concepts_are_named(shared):
    classes = hc.load_images(shared / "cub100", verify=False).classes
    with pytest.warns(hc.HypCBMWarning, match="no real concepts.*Anna_Hummingbird"):
        assert hc.generate_concepts(classes).links(classes).any(0).all()
