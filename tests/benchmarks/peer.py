"""pytorch_concepts' label-free pipeline beside HypCBM, on the same photos: accuracy, time and covering.

pip install --target peer --no-deps pytorch-concepts==1.0.0a7 torchmetrics lightning-utilities pytorch-lightning \
    pgmpy sympytorch pyro-ppl pyro-api opt-einsum
PYTHONPATH=peer python tests/benchmarks/peer.py leaves cells [--photos N] [--develop]

That release has no LabelFreeCBM. This follows its example of label-free concepts: an annotator scores a list of
phrases, and a ConceptBottleneckModel learns from those scores. SigLIP 2 is both annotator and backbone, as for us.
"""

import argparse
import time
import warnings
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import looks
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, interpolate, normalize
from torch_concepts import Annotations
from torch_concepts.data.generation.annotators import CLIPAnnotator
from torch_concepts.data.generation.calibrators import SigmoidCalibrator
from torch_concepts.nn import ConceptBottleneckModel, IndependentInference

import hypcbm_nb as hc

# Model-labelled, and written before any fit. The pipeline asks a language model for such a list.
PHRASES = {
    "leaves": [
        "a plain green leaf", "a glossy leaf with no marks", "orange powdery spots", "yellow spots on a leaf",
        "many small spots", "a rusty patch", "a brown papery blotch", "a large irregular brown patch",
        "a tunnel in a leaf", "peeling leaf skin", "a dark patch at the leaf's edge", "a black lesion", "a curled leaf",
        "a torn leaf edge", "a round spot with a pale centre", "a brown spot with a yellow halo", "concentric rings",
        "a yellowing leaf", "dry dead tissue", "a hole in a leaf",
    ],
    "cells": [
        "a nucleus with several lobes", "a nucleus with two lobes", "a band-shaped nucleus", "a round nucleus",
        "a kidney-shaped nucleus", "a nucleus that fills the cell", "a nucleus hidden by granules",
        "dense dark chromatin", "loose pale chromatin", "coarse dark purple granules", "red-orange granules",
        "fine pink granules", "cytoplasm with no granules", "a thin rim of blue cytoplasm", "grey-blue cytoplasm",
        "pale pink cytoplasm", "vacuoles in the cytoplasm", "a large cell", "a small round cell",
        "a cell with an irregular outline",
    ],
}  # fmt: skip


class Annotator(CLIPAnnotator):
    """Encodes each picture once, and keeps its last layer's tokens for the maps."""

    def __init__(self):
        super().__init__("google/siglip2-base-patch16-224", 16, "cpu", prompt_template="a photo of {}")
        self.model.requires_grad_(False)
        self.known, self.tower = {}, self.model.vision_model
        self.tower.post_layernorm.register_forward_hook(lambda *seen: setattr(self, "tokens", seen[2]))

    def encode_texts(self, texts):
        # SigLIP reads the last of 64 tokens, so the annotator's own padding would spoil every phrase.
        tokens = self.processor(text=list(texts), return_tensors="pt", padding="max_length", max_length=64)
        return normalize(self.model.get_text_features(**tokens).pooler_output)

    def encoded(self, images):
        keys = [hash(image.tobytes()) for image in images]
        new = [(key, image) for key, image in zip(keys, images, strict=True) if key not in self.known]
        for start in range(0, len(new), self.batch_size):
            some, pictures = zip(*new[start : start + self.batch_size], strict=True)
            vectors = super().encode_images(pictures)
            self.known |= zip(some, zip(vectors, self.tokens.half(), strict=True), strict=True)
        return [self.known[key] for key in keys]

    def encode_images(self, images):
        return torch.stack([vector for vector, _ in self.encoded(list(images))])


class Peer:
    """The peer's model, with what `looks.covering` asks of one of ours."""

    def __init__(self, annotator, phrases, train):
        self.annotator, self.concepts_ = annotator, phrases
        self.classes_, targets = np.unique(train.labels, return_inverse=True)
        scores = annotator.annotate(list(train), Annotations(labels=phrases, cardinalities=[1] * len(phrases)))
        soft = SigmoidCalibrator(standardize=True).calibrate(scores).tensor
        vectors = annotator.encode_images(train)
        self.mean, self.scale = vectors.mean(0), vectors.std(0)
        inputs, targets, held = self.standard(vectors), torch.tensor(targets), torch.arange(len(train)) % 4 == 0

        def held_out_accuracy(steps):
            self.fit(inputs[~held], soft[~held], targets[~held], steps)
            return (self.logits(vectors[held], ["class"]).argmax(1) == targets[held]).float().mean()

        self.fit(inputs, soft, targets, max((50, 300, 1000), key=held_out_accuracy))

    def standard(self, vectors):
        return (vectors - self.mean) / self.scale

    def fit(self, inputs, soft, targets, steps):
        torch.manual_seed(0)
        names = Annotations(
            labels=[*self.concepts_, "class"],
            cardinalities=[1] * len(self.concepts_) + [len(self.classes_)],
            types=["binary"] * len(self.concepts_) + ["categorical"],
        )
        self.model = ConceptBottleneckModel(inputs.shape[1], names, ["class"], train_inference=IndependentInference)
        optimiser = torch.optim.AdamW(self.model.parameters(), 0.01, weight_decay=1e-3)
        truth = dict(zip(self.concepts_, soft.split(1, 1), strict=True)) | {"class": None}
        for _ in range(steps):
            logits = self.model(query=truth, input=inputs).logits
            loss = binary_cross_entropy_with_logits(logits[self.concepts_].tensor, soft)
            optimiser.zero_grad()
            (loss + cross_entropy(logits["class"].tensor, targets)).backward()
            optimiser.step()
        self.model.eval().requires_grad_(False)
        (weight,) = (p for p in self.model.parameters() if p.shape == (len(self.classes_), len(self.concepts_)))
        # Adding the same to every class's weight changes nothing.
        self.coef_ = (weight - weight.mean(0)).numpy()

    def logits(self, vectors, names):
        return self.model(query=names, input=self.standard(vectors)).logits[names].tensor

    def concept_proba(self, images):
        return self.logits(self.annotator.encode_images(images), self.concepts_).sigmoid().numpy()

    transform = concept_proba

    def predict(self, images):
        return self.classes_[self.logits(self.annotator.encode_images(images), ["class"]).argmax(1)]

    def locate(self, image, concept):
        """It draws no maps. This one pools each patch alone, as ours of a phrase does, and reads the concept there."""
        patches = self.annotator.tower.head(self.annotator.encoded([image])[0][1].float()[:, None])
        grid = self.logits(normalize(patches), [concept]).view(1, 1, 14, 14)
        heat = interpolate(grid, image.size[::-1], mode="bicubic")[0, 0].numpy()
        return SimpleNamespace(heat=heat, peak=divmod(int(heat.argmax()), image.width)[::-1])


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def compared(name, annotator):
    train, test = looks.parts_of(name)
    backbone = hc.HypCBM().backbone_for(train)
    encoder, some = backbone.image_encoder, list(test[:32])
    backbone.stored(train), backbone.stored(test), encoder.encode(some[:1])
    ours, theirs = (timed(partial(encode, some))[1] / len(some) for encode in (encoder.encode, annotator.encode_images))
    print(f"{name}: {ours:.3f} s to embed a photo, and {theirs:.3f} s for the peer")
    annotator.encode_images(train)
    fits = {"peer": lambda: Peer(annotator, PHRASES[name], train)}
    fits["looks"] = lambda: hc.HypCBM(budget=5).fit(train)
    fits["the peer's phrases"] = lambda: hc.HypCBM(PHRASES[name], budget=5).fit(train)
    for title, fit in fits.items():
        model, seconds = timed(fit)
        with patch.object(looks, "fitted", lambda _, model=model: model):
            covering = looks.covering(name)
        print(
            f"{name}, {title}: {looks.share(model.predict(test) == test.labels)}; fitted in {seconds:.1f} s; "
            f"{np.count_nonzero(model.coef_) / len(model.coef_):.1f} weights a class; {covering}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=list(PHRASES))
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--photos", type=int, default=40)
    looks.OPTIONS = OPTIONS = parser.parse_args()
    warnings.simplefilter("ignore", hc.HypCBMWarning)
    shared = Annotator()
    for chosen in OPTIONS.sets:
        compared(chosen, shared)
