"""What `prune=True` does on photos: to accuracy, to the truth of the reasons, and to the time of an edit.

python tests/benchmarks/pruning.py DATA [voc] [birds]

DATA holds voc4/, cub100/ and cub100_attributes.csv.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import hypcbm_nb as hc


def measured(bank, train, test, budgets):
    for prune in (False, True):
        fitted = hc.HypCBM(bank, budgets=budgets, prune=prune).fit(replace(train, annotations=None))
        for budget in budgets:
            model = fitted.with_budget(budget)
            row = {"budget": budget, "prune": prune, "accuracy": model.score(test)}
            if test.annotations is not None:
                row |= hc.evaluate.concept_truth(model, test).attrs["overall"]
            started = time.process_time()
            model.ban(model.concepts_[np.abs(model.coef_).max(0).argmax()])
            yield row | {"seconds for a ban": time.process_time() - started}


def voc(root):
    train, test = hc.load_images(root / "voc4/labels.csv", annotations=root / "voc4/concepts.csv").split()
    return measured(root / "voc4/bank.json", train, test, (2, 5))


def birds(root):
    train, test = hc.load_images(root / "cub100").split()
    return measured(hc.concepts_from_attributes(root / "cub100_attributes.csv"), train, test, (5, 10))


if __name__ == "__main__":
    for study in [each for each in (voc, birds) if each.__name__ in sys.argv[2:]] or (voc, birds):
        print(study.__name__, pd.DataFrame(study(Path(sys.argv[1]))).round(3).to_string(), sep="\n")
