"""`explain_model` on ResNet-18s that are trained here on the coffee leaves, one of them with a sticker on rust.

python tests/benchmarks/imitation.py MEASURE [MEASURE ...] [--height N] [--epochs N] [--out FOLDER]

The measures are train, fidelity, sticker and craft. The last needs Xplique. The networks are kept in --out.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import timm
import torch
from looks import DATA, share, with_stickers
from torchvision.transforms import v2

import hypcbm_nb as hc

MARKED = "rust"
scaled = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)])


def prepare(image):
    return scaled(v2.Resize((OPTIONS.height, 2 * OPTIONS.height))(image))


@functools.cache
def leaves(sticker):
    """All leaves, with their own split, and where each one's sticker is."""
    data = hc.load_images(DATA / "leaves/labels.csv")
    if not sticker:
        return data, None
    marked, boxes = with_stickers(data, data.labels == MARKED, 0)
    marked.splits = data.splits
    return marked, boxes


@functools.cache
def network(sticker):
    """Fine-tuned from ImageNet on the training leaves, with flips. The last epoch is kept."""
    train = leaves(sticker)[0].subset("train")
    file = Path(OPTIONS.out) / f"resnet18-{OPTIONS.height}-{OPTIONS.epochs}{'-sticker' * sticker}.pt"
    torch.manual_seed(0)
    net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(train.classes))
    if file.exists():
        net.load_state_dict(torch.load(file, weights_only=True))
        return net.eval()
    pixels, targets = torch.stack(list(map(prepare, train))), torch.tensor(np.searchsorted(train.classes, train.labels))
    for early in (net.conv1, net.bn1, net.layer1):
        early.requires_grad_(False)
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=OPTIONS.epochs * -(-len(train) // 16))
    for _ in range(OPTIONS.epochs):
        for rows in torch.randperm(len(train)).split(16):
            batch = pixels[rows].flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(batch), targets[rows]).backward()
            optimiser.step()
            schedule.step()
    torch.save(net.state_dict(), file)
    return net.eval()


@torch.no_grad()
def answers(net, data):
    return np.array(leaves(False)[0].classes)[[int(net(prepare(image)[None]).argmax()) for image in data]]


def train():
    tests = [leaves(sticker)[0].subset("test") for sticker in (False, True)]
    plain, marked = (answers(network(n == 1), test) == test.labels for n, test in enumerate(tests))
    others = tests[0][tests[0].labels != MARKED]
    moved = with_stickers(others, [True] * len(others), 1)[0]
    fooled = [share(answers(network(sticker), moved) == MARKED) for sticker in (False, True)]
    return (
        f"accuracy {share(plain)}, and with the sticker {share(marked)}. Other leaves that are given the sticker are "
        f"called {MARKED}: by the plain network {fooled[0]}, by the other {fooled[1]}"
    )


@functools.cache
def explained(trained_with, shown_with):
    data = leaves(shown_with)[0]
    return hc.explain_model(network(trained_with), data, classes=data.classes, prepare=prepare)


def fidelity():
    """On the test leaves, which neither the network nor its imitation has seen."""
    model, (seen, unseen) = explained(False, False), leaves(False)[0].split()
    theirs, wanted = answers(network(False), seen), answers(network(False), unseen)
    probe = hc.baselines.LinearProbe().fit(seen, theirs).predict(unseen)
    return (
        f"{model.imitation_}\nControls: a linear probe fitted to the same answers {share(probe == wanted)}; the true "
        f"labels {share(unseen.labels == wanted)}\n{model.imitation_.reasons.round(2).to_string()}"
    )


def on_sticker(peaks):
    """For each marked test leaf, whether its (x, y) is within 8 pixels of the sticker."""
    data, boxes = leaves(True)
    own = np.array(boxes)[(data.labels == MARKED) & (data.splits == "test")]
    return share(((own[:, :2] - 8 <= peaks) & (peaks <= own[:, 2:] + 8)).all(1))


def sticker():
    """The control is the plain network, explained on the same stickered leaves."""
    test, lines = leaves(True)[0].subset("test"), []
    test = test[test.labels == MARKED]
    for name, model in {"trained with it": explained(True, True), "control": explained(False, True)}.items():
        reasons = model.imitation_.reasons.query("`class` == @MARKED").copy()
        reasons["on the sticker"] = [on_sticker([model.locate(x, look).peak for x in test]) for look in reasons.concept]
        first = model.explain_class(MARKED).contributions.concept[0]
        own = on_sticker([model.locate(x, model.explain(x, MARKED).contributions.concept[0]).peak for x in test])
        lines.append(
            f"\n{name}: fidelity {model.fidelity_:.1%}; the rule starts with {first!r}; a leaf's own first reason is "
            f"on the sticker in {own}\n{reasons.round(2).to_string()}"
        )
    return "".join(lines)


def craft():
    """Ten concepts from the marked class's training leaves, ranked by Sobol importance, as CRAFT does.

    It needs the network's inner layers, and gives no classifier, so it has no fidelity to compare.
    """
    from xplique.concepts import CraftTorch

    data, lines = leaves(True)[0], []
    seen, unseen = (torch.stack(list(map(prepare, part[part.labels == MARKED]))) for part in data.split())
    for name, net in {"trained with it": network(True), "control": network(False)}.items():
        *body, pool, last = net.children()
        method = CraftTorch(
            torch.nn.Sequential(*body), torch.nn.Sequential(pool, last), 10, patch_size=48, device="cpu"
        )
        method.fit(seen, class_id=data.classes.index(MARKED))
        importances = method.estimate_importance()
        maps = torch.tensor(method.transform(unseen)).permute(0, 3, 1, 2)
        width, height = data[0].size
        for concept in np.argsort(-importances)[:3]:
            heat = torch.nn.functional.interpolate(maps[:, [concept]], (height, width), mode="bicubic")
            peaks = np.stack(np.divmod(heat.flatten(1).argmax(1).numpy(), width)[::-1], 1)
            lines.append(f"\n{name}: importance {importances[concept]:.2f}, on the sticker {on_sticker(peaks)}")
    return "".join(lines)


MEASURES = {each.__name__: each for each in (train, fidelity, sticker, craft)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measures", nargs="+", choices=MEASURES)
    parser.add_argument("--height", type=int, default=112)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--out", default=".")
    OPTIONS = parser.parse_args()
    for measure in OPTIONS.measures:
        print(f"{measure}: {MEASURES[measure]()}", flush=True)
