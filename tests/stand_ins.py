"""Seeded weights in the layouts of published models. They are the same on every processor."""

import json
import string
import zlib
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

REFERENCE = json.loads((Path(__file__).parent / "hycoclip_reference.json").read_text())
CLIP_CONFIG = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16},
    "text_cfg": {"width": 16, "heads": 2, "layers": 1},
}


def seeded(name, shape, spread=0.02):
    g = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tuple(shape))
    return torch.tensor(1 + 0.1 * g if len(shape) == 1 and name.endswith("weight") else spread * g).float()


def seeded_state(network):
    return {name: seeded(name, value.shape, 0.2) for name, value in network.state_dict().items()}


def pattern(height, width):
    y, x = np.mgrid[:height, :width]
    return Image.fromarray((np.stack([3 * x + y, x * y // 16, 5 * y], -1) % 256).astype(np.uint8))


def write_checkpoint(name, folder):
    """A HyCoCLIP, MERU or CLIP checkpoint, for which `REFERENCE` has the outputs of the authors' code."""
    reference, state = REFERENCE["models"][name], {}
    for key, shape in reference["shapes"].items():
        if key == "textual.attn_mask":
            state[key] = torch.ones(shape, dtype=torch.bool).triu(1)
        elif key in REFERENCE["scalars"] or key in reference:
            state[key] = torch.tensor((REFERENCE["scalars"] | reference)[key]).reshape(shape)
        else:
            state[key] = seeded(key, shape)
    torch.save({"model": state, "iteration": 1}, folder / f"{name}.pth")
    return folder / f"{name}.pth"


def write_open_clip(folder):
    import open_clip

    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": CLIP_CONFIG, "preprocess_cfg": {}}))
    safetensors.torch.save_file(seeded_state(open_clip.CLIP(**CLIP_CONFIG)), folder / "open_clip_model.safetensors")
    return folder / "open_clip_model.safetensors"


def write_bert(folder):
    """A sentence encoder that reads letter by letter."""
    import transformers

    letters = list(string.ascii_lowercase)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    network = transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes))
    network.load_state_dict(seeded_state(network))
    network.save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: row for row, word in enumerate(words)}).save_pretrained(folder)
    return folder / "model.safetensors"


def add_open_clip_tag(tag, **settings):
    """Make "open_clip:toy-clip:TAG" known to open_clip, as a model trained with QuickGELU."""
    import open_clip

    open_clip.factory._MODEL_CONFIGS["toy-clip"] = CLIP_CONFIG
    open_clip.pretrained._PRETRAINED.setdefault("toy-clip", {})[tag] = {"quick_gelu": True, **settings}


def write_misread_pair(folder):
    """A sharded ViT that takes unnormalised pixels, and a text model with max pooling: format 1 misreads them."""
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    network = transformers.ViTModel(transformers.ViTConfig(**sizes, image_size=16, patch_size=8))
    network.load_state_dict(seeded_state(network))
    network.save_pretrained(folder / "vit", max_shard_size="8KB")
    (folder / "vit" / "preprocessor_config.json").write_text(json.dumps({"size": 16, "do_normalize": False}))
    text = write_bert(folder / "max")
    (folder / "max" / "1_Pooling").mkdir()
    (folder / "max" / "1_Pooling" / "config.json").write_text('{"embedding_dimension": 16, "pooling_mode": "max"}')
    return [folder / "vit" / "model.safetensors.index.json", text]
