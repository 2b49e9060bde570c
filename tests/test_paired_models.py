"""Small, untrained image-text models, against transformers' own forward pass."""

import shutil
import sys

import numpy as np
import pytest
import sentencepiece
import spots
import tokenizers
import torch
import toys
import transformers
from click.testing import CliRunner
from PIL import Image
from pretend_gpu import pretend_gpu
from torch.nn.functional import normalize

import hypcbm_nb as hc
from hypcbm_nb.backbones.patches import DinoPatches, JoinedPatches
from hypcbm_nb.cli import main
from hypcbm_nb.detect.wording import EVERYDAY
from hypcbm_nb.lifts.registry import describe_backbone, restore_backbone

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
SQUARE = {"height": 32, "width": 32}
PROCESSORS = {
    "Siglip": {"size": SQUARE},
    "Siglip2": {"patch_size": 4, "max_num_patches": 64},
    "CLIP": {"size": {"shortest_edge": 32}, "crop_size": SQUARE},
}


def write_model(family, folder):
    torch.manual_seed(0)
    words = dict.fromkeys(["<pad>", "<unk>", *" ".join(EVERYDAY + toys.bank().names).split()])
    vocabulary = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "<unk>"))
    vocabulary.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary, pad_token="<pad>", unk_token="<unk>")
    text = SIZES | {"vocab_size": len(words), "max_position_embeddings": 8, "bos_token_id": 1, "eos_token_id": 2}
    vision = SIZES | {"patch_size": 4} | ({"num_patches": 64} if family == "Siglip2" else {"image_size": 32})
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=vision)
    model = getattr(transformers, f"{family}Model")(config).eval()
    images = getattr(transformers, f"{family}ImageProcessor")(**PROCESSORS[family])
    processor = getattr(transformers, f"{family}Processor")(images, tokenizer)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, transformers.AutoProcessor.from_pretrained(folder)


@pytest.mark.parametrize("family", PROCESSORS)
def test_a_folder_gives_the_vectors_of_transformers(family, tmp_path, empty_cache):
    network, processor = write_model(family, tmp_path / "model")
    backbone = hc.load_backbone(tmp_path / "model", device="cpu")
    picture = toys.images(1)[0].resize((96, 24) if family == "Siglip2" else (32, 32))
    padding = {} if family == "CLIP" else {"padding": "max_length", "max_length": 8}
    tokens = processor.tokenizer(["a long tail"], return_tensors="pt", **padding).input_ids
    with torch.no_grad():
        theirs = network(input_ids=tokens, **processor.image_processor(images=picture, return_tensors="pt"))
    torch.testing.assert_close(backbone.encode_images([picture]), theirs.image_embeds, atol=1e-4, rtol=0)
    ours = backbone.encode_text(["a long tail", "a pile of stones"])[:1]
    assert normalize(ours) @ theirs.text_embeds.T > 0.999
    assert backbone.regions(backbone.features([picture])).shape[1] == (16 if family == "Siglip" else 0)
    model = hc.HypCBM(toys.bank(), backbone, budgets=()).fit(data := toys.images(5))
    loaded = hc.load(model.save(tmp_path / "saved"), device="cpu")
    assert model.backbone_.tag == "grounded" and np.array_equal(loaded.predict_proba(data), model.predict_proba(data))


def test_the_first_siglips_sentencepiece_vocabulary_is_read(tmp_path, empty_cache):
    network, processor = write_model("Siglip", folder := tmp_path / "model")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(EVERYDAY), model_prefix=tmp_path / "spiece", vocab_size=40, minloglevel=2
    )
    tokenizer = transformers.SiglipTokenizer(str(tmp_path / "spiece.model"))
    (folder / "tokenizer.json").unlink()
    transformers.SiglipProcessor(processor.image_processor, tokenizer).save_pretrained(folder)
    tokens = tokenizer(["a cat"], padding="max_length", max_length=8, return_tensors="pt").input_ids
    theirs = normalize(network.text_model(input_ids=tokens).pooler_output)
    assert hc.load_backbone(folder, device="cpu").encode_text(["a cat"]) @ theirs.T > 0.999


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    write_model("Siglip", folder := tmp_path_factory.mktemp("siglip"))
    return folder


def test_regions_take_a_byte_a_number_and_come_back_exactly(siglip, empty_cache):
    backbone, data = hc.load_backbone(siglip, device="cpu"), toys.images(10)
    fresh = backbone.features(data)
    assert torch.equal(fresh, backbone.features(data)) and fresh.shape == (40, 17 * 32)
    assert hc.cache_info().megabytes.sum() * 1e6 / 40 < 4 * 32 + 16 * 32 + 100


@pytest.mark.parametrize("family", PROCESSORS)
def test_int8_is_near_float32_whatever_the_batch(family, tmp_path, empty_cache):
    write_model(family, tmp_path / "model")
    rounded, exact = (
        hc.load_backbone(tmp_path / "model", device="cpu", precision=name) for name in ("int8", "float32")
    )
    pictures, phrases = list(toys.images(3)), toys.bank().names
    for side, items in (("image_encoder", pictures), ("text_encoder", phrases)):
        ours, theirs = (getattr(each, side).encode(items) for each in (rounded, exact))
        assert torch.cosine_similarity(ours[:, :32], theirs[:, :32]).min() > 0.999
        assert torch.allclose(getattr(rounded, side).encode(items[1:2]), ours[1:2], atol=1e-5)
    assert not torch.equal(rounded.features(pictures), exact.features(pictures))
    if family == "Siglip":
        ours, theirs = (each.image_encoder.patches(pictures[0]) for each in (rounded, exact))
        assert (ours * theirs).sum(1).min() > 0.99


def test_int8_patches_depend_on_neither_the_batch_nor_the_threads(siglip, tmp_path, request):
    base = hc.load_backbone(siglip, device="cpu", precision="int8").image_encoder
    encoder = JoinedPatches(base, DinoPatches(str(spots.write_dino(tmp_path)), "int8", resolution=32, device="cpu"))
    pictures, before = list(toys.images(3)), torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    together = encoder.encode(pictures)
    torch.set_num_threads(3)
    assert torch.equal(torch.cat([encoder.encode([picture]) for picture in pictures]), together)
    assert torch.get_num_threads() == 3
    exact = encoder.differentiable(torch.stack([*map(encoder.prepare, pictures)]) / 255)
    assert all(torch.cosine_similarity(g.of(together), g.of(exact), dim=2).min() > 0.99 for g in encoder.grids)


def test_weights_in_several_files_give_the_same_int8_tower(siglip, tmp_path):
    shutil.copytree(siglip, folder := tmp_path / "sharded", ignore=shutil.ignore_patterns("*.safetensors"))
    transformers.AutoModel.from_pretrained(siglip).save_pretrained(folder, max_shard_size="20KB")
    whole, sharded = (hc.load_backbone(each, device="cpu", precision="int8").image_encoder for each in (siglip, folder))
    assert sharded.weights.suffix == ".json"
    assert torch.allclose(whole.encode(pictures := list(toys.images(1))), sharded.encode(pictures), atol=0.02)


def test_predicting_in_8_bits_needs_no_transformers(siglip, tmp_path, monkeypatch, empty_cache):
    monkeypatch.setattr("hypcbm_nb.backbones.patches.DINO", str(spots.write_dino(tmp_path / "dino")))
    backbone, data = hc.load_backbone(siglip, device="cpu", precision="int8"), toys.images(6)
    model = hc.HypCBM(toys.bank(), backbone, budgets=(), device="cpu").fit(data)
    file, expected = model.save(tmp_path / "model.safetensors"), model.predict_proba(data)
    hc.clear_cache()
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert np.allclose(hc.load(file, device="cpu").predict_proba(data), expected, atol=1e-5)


def processor_with(monkeypatch, formats):
    for instructions in ("_is_vnni_supported", "_is_avx2_supported"):
        monkeypatch.setattr(torch.cpu, instructions, lambda: "int8" in formats)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: "bfloat16" in formats)


def precisions(model):
    return {model.backbone_.image_encoder.precision, model.backbone_.text_encoder.precision}


@pytest.mark.parametrize("used", ["int8", "bfloat16", "float32"])
def test_a_saved_model_keeps_its_precision_or_else_its_predictions(siglip, empty_cache, tmp_path, monkeypatch, used):
    data = toys.images(8)
    processor_with(monkeypatch, [used])
    model = hc.HypCBM(toys.bank(), hc.load_backbone(siglip, precision="fast", device="cpu"), budgets=()).fit(data)
    file, expected = model.save(tmp_path / "model.safetensors"), model.predict_proba(data)
    assert b"fast" not in file.read_bytes()
    hc.clear_cache()
    assert np.array_equal(hc.load(file, device="cpu").predict_proba(data), expected)
    # With bfloat16, the int8 towers use it for attention, so another processor rounds in another way.
    # Any difference at all makes DINOv2's later layers round anew, which moves it as far as float32 does.
    processor_with(monkeypatch, ["int8", "bfloat16"])
    hc.clear_cache()
    same = hc.load(file, device="cpu")
    assert precisions(same) == {used} and np.abs(same.predict_proba(data) - expected).mean() < 0.02
    processor_with(monkeypatch, [])
    moved = hc.load(file, device="cpu")
    assert precisions(moved) == {"float32"} and np.abs(moved.predict_proba(data) - expected).mean() < 0.02
    sure = np.diff(np.sort(expected)[:, -2:])[:, 0] > 0.1
    assert sure.mean() > 0.5 and np.array_equal(moved.predict(data)[sure], model.predict(data)[sure])
    with pretend_gpu() as gpu:
        assert precisions(hc.load(file, device=gpu)) == {"float32"}
    monkeypatch.setenv("HYPCBM_PRECISION", "bfloat16")
    assert precisions(hc.load(file, device="cpu")) == {"bfloat16"}
    monkeypatch.setenv("HYPCBM_PRECISION", "int4")
    with pytest.raises(ValueError, match="HYPCBM_PRECISION"):
        hc.load_backbone(siglip, precision="fast")


def test_a_backbone_that_moves_to_a_gpu_takes_the_gpus_format(siglip):
    backbone = hc.load_backbone(siglip, precision="fast", device="cpu")
    with pretend_gpu() as gpu:
        assert hc.load_backbone(backbone, device=gpu).image_encoder.precision == "float16"


def test_a_naflex_model_that_was_saved_with_squeezed_pictures_keeps_them(tmp_path, empty_cache):
    network, processor = write_model("Siglip2", tmp_path / "model")
    backbone, picture = hc.load_backbone(tmp_path / "model", device="cpu"), toys.images(1)[0].resize((96, 24))
    record, tensors = describe_backbone(backbone)
    del record["image"]["arguments"]["own_shape"]
    square = processor.image_processor(images=picture.resize((32, 32), Image.Resampling.BILINEAR), return_tensors="pt")
    theirs, own_shape = network.get_image_features(**square).pooler_output, backbone.features([picture])
    stored = restore_backbone(record, tensors, backbone.device).features([picture])
    assert torch.allclose(stored, theirs, atol=1e-4) and not torch.allclose(own_shape, theirs, atol=1e-2)


def test_a_large_jpeg_is_reduced_as_it_is_decoded_and_stays_upright(siglip, tmp_path, empty_cache, monkeypatch):
    turned, backbone = Image.Exif(), hc.load_backbone(siglip, device="cpu")
    turned[0x0112] = 6
    toys.images(1)[0].resize((400, 300)).save(photo := tmp_path / "photo.jpg", exif=turned)
    sizes, prepare = [], backbone.image_encoder.prepare
    monkeypatch.setattr(backbone.image_encoder, "prepare", lambda image: sizes.append(image.size) or prepare(image))
    reduced, whole = backbone.encode_images([photo]), backbone.encode_images([hc.load_images([photo])[0]])
    assert sizes == [(75, 100), (300, 400)] and reduced @ whole.T > 0.999


def test_an_image_text_model_still_serves_as_an_image_encoder(siglip):
    assert hc.load_backbone(siglip, text=toys.Hashed()).label_trained


@pytest.mark.parametrize("kind", ["LinearProbe", "LFCBM", "labels", "label-free"])
def test_other_methods_take_the_whole_vector(siglip, kind):
    lifted = kind.islower()
    backbone = hc.load_backbone(siglip, lift=kind if lifted else None)
    model = hc.HypCBM(toys.bank(), backbone, eta=2.2) if lifted else getattr(hc.baselines, kind)(toys.bank(), backbone)
    if kind == "LFCBM":
        # An untrained encoder's scores are so alike that a larger head is past what float32 resolves.
        model.set_params(budget=3, budgets=())
    features = model.fit(data := toys.images(8)).backbone_.features(data)
    assert np.array_equal(model.transform(features), model.transform(features.index_fill(1, torch.arange(32, 544), 1)))


def test_the_command_draws_over_the_upright_photo(siglip, tmp_path):
    model = hc.HypCBM(toys.bank(), siglip, budgets=()).fit(toys.images(5)).save(tmp_path / "model.safetensors")
    turned = Image.Exif()
    turned[0x0112] = 6
    toys.images(1)[0].resize((60, 40)).save(photo := tmp_path / "photo.jpg", exif=turned)
    assert hc.load(model).locate(photo, "FUR").heat.shape == (60, 40)

    def run(*arguments):
        return CliRunner().invoke(main, ["locate", str(model), str(photo), *arguments])

    assert run("fur", "../a cat's paw", "-o", str(tmp_path / "maps")).exit_code == 0
    assert {file.name: Image.open(file).size for file in (tmp_path / "maps").iterdir()} == dict.fromkeys(
        ["photo-1-fur.png", "photo-2-a-cat-s-paw.png"], (40, 60)
    )
    assert "Give a folder" in run("fur", "paws", "-o", str(tmp_path / "one.png")).output
