"""Hub models give what their own libraries give, and weights that are missing or changed are noticed."""

import json
import pickle

import pytest
import safetensors.torch
import timm
import torch
import toys
import transformers as tf
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from stand_ins import pattern, write_bert

import hypcbm_nb as hc

pytestmark = pytest.mark.usefixtures("empty_cache")
PICTURES, PHRASES = [pattern(50, 71), pattern(90, 40)], ["fur", "a long tail", "wheels"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT, SQUARE = SIZES | {"image_size": 32, "patch_size": 8}, {"height": 32, "width": 32}
CROPPED = {"size": {"shortest_edge": 40}, "crop_size": SQUARE}
VISION = {
    "unnormalised": lambda: (tf.ViTModel(tf.ViTConfig(**VIT)), tf.ViTImageProcessor(size=SQUARE, do_normalize=False)),
    "unscaled": lambda: (tf.ViTModel(tf.ViTConfig(**VIT)), tf.ViTImageProcessor(size=SQUARE, rescale_factor=0.01)),
    "flipped channels": lambda: (
        tf.MobileViTModel(tf.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7, initializer_range=0.4)),
        tf.MobileViTImageProcessor(**CROPPED, do_flip_channel_order=True),
    ),
    "crop_pct": lambda: (
        tf.ConvNextModel(tf.ConvNextConfig(hidden_sizes=[8] * 4, depths=[1] * 4)),
        tf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.7),
    ),
    "uncropped": lambda: (
        tf.Dinov2Model(tf.Dinov2Config(**VIT)),
        tf.BitImageProcessor(size={"shortest_edge": 32}, do_center_crop=False),
    ),
    "clip": lambda: (tf.CLIPVisionModel(tf.CLIPVisionConfig(**VIT)), tf.CLIPImageProcessor(**CROPPED)),
    "siglip": lambda: (tf.SiglipVisionModel(tf.SiglipVisionConfig(**VIT)), tf.SiglipImageProcessor(size=SQUARE)),
    "naflex": lambda: (
        tf.Siglip2VisionModel(tf.Siglip2VisionConfig(**SIZES, patch_size=8, num_patches=16)),
        tf.Siglip2ImageProcessor(patch_size=8, max_num_patches=16),
    ),
}


def saved(folder, *parts, **options):
    for part in parts:
        part.save_pretrained(folder, **options)
    return folder


def backbone(folder, **options):
    return hc.load_backbone(folder, text=toys.Hashed(), device="cpu", **options)


def pooled(network, processor, **options):
    with torch.no_grad():
        outputs = [network.eval()(**processor(picture, return_tensors="pt"), **options) for picture in PICTURES]
    return torch.cat([output.pooler_output.flatten(1) for output in outputs])


def assert_same(ours, theirs):
    """Within a thousandth of what tells the inputs apart, since a random network's outputs can be tiny."""
    assert ours.shape == theirs.shape and (ours - theirs).abs().max() < 1e-3 * (theirs[0] - theirs[1]).abs().max()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", VISION)
def test_transformers_preprocessing_and_pooling(kind, tmp_path):
    network, processor = VISION[kind]()
    assert_same(backbone(saved(tmp_path, network, processor)).features(PICTURES), pooled(network, processor))
    assert backbone(tmp_path, resolution=64, precision="bfloat16").features(PICTURES).isfinite().all()


def test_another_resolution_keeps_the_crop(tmp_path):
    network, processor = VISION["clip"]()
    larger = tf.CLIPImageProcessor(size={"shortest_edge": 80}, crop_size={"height": 64, "width": 64})
    ours = backbone(saved(tmp_path, network, processor), resolution=64)
    assert_same(ours.features(PICTURES), pooled(network, larger, interpolate_pos_encoding=True))
    assert ours.image_encoder.resolution == 64 and ours.image_encoder.mean == pytest.approx(larger.image_mean)


def test_prepared_images_are_plain_pixels_with_gradients_and_the_encoder_pickles(tmp_path):
    network, processor = VISION["flipped channels"]()
    encoder = backbone(saved(tmp_path, network, processor)).image_encoder
    assert encoder.prepare(Image.new("RGB", (1, 30_000), (200, 90, 10)))[:, 5, 5].tolist() == pytest.approx(
        [200, 90, 10], abs=0.01
    )
    pixels = torch.stack([encoder.prepare(picture) for picture in PICTURES]).div(255).requires_grad_()
    assert_same(features := encoder.differentiable(pixels), pooled(network, processor))
    assert torch.autograd.grad(features.sum(), pixels)[0].any()
    assert_same(pickle.loads(pickle.dumps(encoder)).encode(PICTURES), features)


def test_processor_config_json(tmp_path):
    network, processor = VISION["siglip"]()
    (saved(tmp_path, network) / "processor_config.json").write_text(
        f'{{"image_processor": {processor.to_json_string()}}}'
    )
    assert_same(backbone(tmp_path).features(PICTURES), pooled(network, processor))


@pytest.mark.parametrize("kind", ["masked autoencoder", "classifier"])
def test_a_model_with_no_pooler_gives_its_tokens_and_nothing_random(kind, tmp_path):
    masked, processor = kind != "classifier", tf.ViTImageProcessor(size=SQUARE)
    network = tf.ViTMAEModel(tf.ViTMAEConfig(**VIT)) if masked else tf.ViTForImageClassification(tf.ViTConfig(**VIT))
    encoder = backbone(saved(tmp_path, network, processor)).image_encoder
    network.config.mask_ratio = 0.0
    states = network.base_model.eval()(**processor(PICTURES, return_tensors="pt")).last_hidden_state
    assert_same(encoder.encode(PICTURES), torch.cat([states[:, 0], states[:, 1:].mean(1)], 1))
    assert torch.equal(encoder.encode(PICTURES), encoder.encode(PICTURES))


def saved_timm(folder, name, **settings):
    network = timm.create_model(name).eval()
    network.pretrained_cfg |= settings
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return network


@pytest.mark.parametrize(
    ("name", "settings"),
    [("test_resnet", {"crop_pct": 0.6}), ("test_vit", {"crop_mode": "squash", "interpolation": "bilinear"})],
)
def test_timms_preprocessing_and_pooling(name, settings, tmp_path):
    network = saved_timm(tmp_path, name, **settings)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network.forward_head(network.forward_features(torch.stack([*map(transform, PICTURES)])), pre_logits=True)
    assert_same(backbone(tmp_path).features(PICTURES), expected)
    assert backbone(tmp_path, resolution=64).image_encoder.prepare(PICTURES[0]).shape == (3, 64, 64)


def saved_sentence_model(folder, pooling="mean", dense=False, t5=False, **options):
    write_bert(folder / "base")
    if t5:
        config = tf.T5Config(vocab_size=60, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
        tf.T5EncoderModel(config).save_pretrained(folder / "base")
    stages = [modules.Transformer(str(folder / "base")), modules.Pooling(16, pooling), *[modules.Dense(16, 5)] * dense]
    peer = SentenceTransformer(modules=stages, device="cpu", **options)
    peer.save(str(folder / "model"), create_model_card=False)
    return peer


@pytest.mark.parametrize(
    "options",
    [
        {"pooling": "cls"},
        {"pooling": "lasttoken"},
        {"pooling": "max", "dense": True},
        {"prompts": {"query": "query "}, "default_prompt_name": "query"},
        {"t5": True},
    ],
    ids=str,
)
def test_sentence_transformers_pooling_modules_and_prompts(options, tmp_path):
    expected = saved_sentence_model(tmp_path, **options).encode(
        PHRASES, convert_to_tensor=True, normalize_embeddings=True
    )
    assert_same(hc.load_backbone("precomputed", text=tmp_path / "model", device="cpu").meanings(PHRASES), expected)


def test_a_text_model_without_its_vocabulary_is_refused(tmp_path):
    write_bert(tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"vocabulary|cannot load"):
        hc.SentenceEncoder(str(tmp_path)).encode(PHRASES)


def rewrite(file, change):
    safetensors.torch.save_file(change(safetensors.torch.load(file.read_bytes())), file, {"format": "pt"})


def test_a_retrained_shard_or_a_changed_setting_is_never_stale(tmp_path, train):
    network, processor = VISION["unnormalised"]()
    folder = saved(tmp_path / "vit", network, processor, max_shard_size="8KB")
    file = hc.baselines.LinearProbe(backbone=backbone(folder)).fit(train).save(tmp_path / "model")
    index, first = (folder / "model.safetensors.index.json").read_bytes(), backbone(folder).features(PICTURES)
    network.layernorm.bias.data += 1
    assert (saved(folder, network, max_shard_size="8KB") / "model.safetensors.index.json").read_bytes() == index
    assert_same(second := backbone(folder).features(PICTURES), pooled(network, processor))
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        hc.load(file, backbone=backbone(folder))
    third = backbone(saved(folder, tf.ViTImageProcessor(size=SQUARE))).features(PICTURES)
    assert not torch.allclose(first, second) and not torch.allclose(second, third)


def test_a_retrained_dense_layer_or_a_changed_pooling_is_never_stale(tmp_path):
    def meanings():
        return hc.load_backbone("precomputed", text=tmp_path / "model").meanings(PHRASES)

    saved_sentence_model(tmp_path, dense=True)
    first, pooling = meanings(), tmp_path / "model/1_Pooling/config.json"
    rewrite(tmp_path / "model/2_Dense/model.safetensors", lambda state: {key: -value for key, value in state.items()})
    assert torch.allclose(meanings(), -first, atol=1e-6)
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | {"pooling_mode": "cls"}))
    assert not torch.allclose(meanings(), -first, atol=1e-3)


@pytest.mark.parametrize("library", ["transformers", "timm", "sentence-transformers", "language model"])
def test_missing_weights_are_refused_by_name(library, tmp_path):
    def use():
        if library == "language model":
            return hc.LocalLanguageModel(str(tmp_path))("Hello")
        text = library == "sentence-transformers"
        return hc.SentenceEncoder(str(tmp_path)).encode(PHRASES) if text else backbone(tmp_path).features(PICTURES)

    writers = {
        "transformers": lambda: saved(tmp_path, *VISION["crop_pct"]()),
        "timm": lambda: saved_timm(tmp_path, "test_vit"),
        "sentence-transformers": lambda: write_bert(tmp_path),
        "language model": lambda: saved(tmp_path, tf.GPT2LMHeadModel(tf.GPT2Config(n_embd=4, n_head=1, n_layer=1))),
    }
    writers[library]()
    gone = max(name for name in safetensors.torch.load_file(tmp_path / "model.safetensors") if ".0." in name)
    rewrite(tmp_path / "model.safetensors", lambda state: {key: value for key, value in state.items() if key != gone})
    with pytest.raises(ValueError, match=rf"{'.'.join(gone.split('.')[-2:])}.*whole checkpoint"):
        use()


def test_int8_is_near_float32_whatever_the_batch_and_needs_no_deprecated_module(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.ao, "quantization", None, raising=False)
    network, processor = VISION["clip"]()
    encoder = backbone(saved(tmp_path, network, processor), precision="int8").image_encoder
    rounded, exact = encoder.encode(PICTURES), pooled(network, processor)
    assert not torch.equal(rounded, exact) and torch.cosine_similarity(rounded, exact).min() > 0.999
    assert torch.allclose(rounded[:1], encoder.encode(PICTURES[:1]), atol=1e-5)


@pytest.mark.real
def test_a_hub_id_matches_transformers_on_trained_weights():
    name = "facebook/dinov2-small"
    expected = pooled(tf.AutoModel.from_pretrained(name), tf.AutoImageProcessor.from_pretrained(name))
    assert_same(backbone(name).image_encoder.encode(PICTURES), expected)


@pytest.mark.parametrize("kind", ["uncropped", "naflex"])
def test_perturbation_names_an_encoder_whose_inputs_follow_the_picture(kind, tmp_path):
    model = hc.baselines.LinearProbe(backbone=backbone(saved(tmp_path, *VISION[kind]()))).fit(
        PICTURES * 2, list("abab")
    )
    with pytest.raises(ValueError, match="inputs of one size"):
        hc.evaluate.concept_perturbation(model, PICTURES)
