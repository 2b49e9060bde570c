"""Referral at a risk of 5% over random splits, with the default model at budget 5.

python tests/benchmarks/referral.py cells|leaves|cub100 [--fits N] [--draws N]

Each fit holds out a fifth of the photos to test, and sets aside a fifth of the rest, as `risk=` does. With --draws,
the photos that a fit did not learn from are dealt out again to calibration and test, which saves fitting 100 classes
twenty times. MAPIE's Learn then Test is run on the same leads, if it is installed.
"""

import argparse
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from looks import DATA

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.examples import fingerprints
from hypcbm_nb.bottleneck.referral import leads
from hypcbm_nb.checks.referral import evidence

RISK = 0.05


def learn_then_test(model, aside, test):
    """Sure is the positive class, so its precision is the accuracy among the sure."""
    from mapie.risk_control import BinaryClassificationController

    def proba(data):
        best = leads(*evidence(model.bottleneck_, model.bottleneck_.stored(data))).sigmoid().numpy()
        return np.stack([1 - best, best], 1)

    grid = {"list_predict_params": np.linspace(0.5, 0.99, 10), "confidence_level": 0.8}
    controller = BinaryClassificationController(proba, "precision", 1 - RISK, **grid)
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(aside, (model.predict(aside) == aside.labels).astype(int))
    return np.zeros(len(test), bool) if controller.best_predict_param is None else controller.predict(test) == 1


def measured(model, aside, test):
    table = model.refer(test)
    wrong, rest = (table.label != test.labels).to_numpy(), ~table.sure.to_numpy()
    listed = np.array([label in possible for label, possible in zip(test.labels, table.possible, strict=True)])
    rules = {"referral": ~rest, "all": rest | True, "probability 0.95": model.predict_proba(test).max(1) >= 1 - RISK}
    rules |= {"MAPIE": learn_then_test(model, aside, test)} if find_spec("mapie") else {}
    row = {"true class listed": pd.Series(listed[rest]).mean(), "classes listed": table.possible[rest].map(len).mean()}
    for name, sure in rules.items():
        row |= {f"{name}: answered": sure.mean(), f"{name}: error": pd.Series(wrong[sure]).mean()}
    return row


def splits(data, fits, draws):
    for seed in range(fits):
        train, test = data.split(0.2, seed)
        model = hc.HypCBM(budget=5, budgets=(), risk=RISK, random_state=seed).fit(train)
        aside = np.isin(fingerprints(data), model.referral().prints)
        yield measured(model, data[aside], test)
        unseen = data[aside | np.isin(data.digests, test.digests)]
        for draw in range(1, draws):
            calibration, others = unseen.split(len(test), draw)
            yield measured(model.calibrate(calibration), calibration, others)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("set", choices=["cells", "leaves", "cub100"])
    parser.add_argument("--fits", type=int, default=20)
    parser.add_argument("--draws", type=int, default=1)
    options, rows = parser.parse_args(), []
    images = hc.load_images(DATA / options.set / ("" if options.set == "cub100" else "labels.csv"))
    for row in splits(images, options.fits, options.draws):
        rows.append(row)
        print(len(rows), *(f"{value:.3f}" for value in row.values()), flush=True)
    print(pd.DataFrame(rows).agg(["count", "mean", "sem", "min", "max"]).T.round(4).to_string())
