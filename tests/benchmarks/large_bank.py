"""Fit a default model on a tenth of the concepts and on all, each in a process of its own, and then use it.

python tests/benchmarks/large_bank.py [--concepts 5000 50000] [--images 1000]

The names and their hierarchy are WordNet's. The vectors are synthetic, and cached before the clock starts.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import world

import hypcbm_nb as hc
from hypcbm_nb.concepts.senses import wordnet_pairs

CLASSES = 100


def timed(name, work):
    start = time.process_time()
    result = work()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"  {name}: {seconds:.3f} s, peak so far {peak:.2f} GB", flush=True)
    return result


def run(size, images, scratch):
    os.environ["HYPCBM_CACHE"] = str(scratch / "cache")
    backbone = world.backbone(bank := world.bank(size, CLASSES), CLASSES)
    X, y = backbone.image_encoder.features(range(images + 500)), world.labels(images + 500, CLASSES)
    backbone.phrases(bank.names)
    hc.fit_path(X[:300, :20].clip(0.1) - 0.1, y[:300], (1,))  # Loads the compiled kernels.
    print(f"{size:,} concepts, {images:,} images")
    model = timed("fit", lambda: hc.HypCBM(bank, backbone).fit(X[:images], y[:images]))
    edges = timed("the tree's edges", lambda: model.tree_.edges)
    true, found = set(wordnet_pairs(bank.names)), set(zip(edges.child, edges.parent, strict=True))
    nouns = {name for pair in true for name in pair}
    judged = {pair for pair in found if nouns.issuperset(pair)}
    precision, recall = len(true & found) / len(judged), len(true & found) / len(true)
    accuracy = model.score(X[images:], y[images:])
    print(f"  {len(edges):,} edges; against WordNet {precision=:.3f}, {recall=:.3f}; {accuracy=:.3f}")
    broadest = edges.parent.mode()[0]
    why = timed("explain", lambda: model.explain(X[-1]))
    changed = timed("intervene", lambda: model.intervene(X[-1], {broadest: 0})).changed
    plan = timed("suggest", lambda: model.suggest(X[-1], y[0]))
    timed("ask", lambda: model.ask(X[-1]))
    timed("ban", lambda: model.ban(why.contributions.concept[0]))
    file = timed("save", lambda: model.save(scratch / "model.safetensors"))
    loaded = timed("load", lambda: hc.load(file, backbone=backbone))
    assert (loaded.predict(X[-50:]) == model.predict(X[-50:])).all()
    print(f"  {broadest!r} silenced {len(changed):,} concepts; suggested {plan}; {file.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concepts", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--images", type=int, default=1000)
    arguments = parser.parse_args()
    for count in arguments.concepts:
        with tempfile.TemporaryDirectory() as folder:
            job = multiprocessing.Process(target=run, args=(count, arguments.images, Path(folder)))
            job.start()
            job.join()
