"""CPU time and peak memory of large inputs and of refusals: `python tests/benchmarks/readers.py [CASE ...]`."""

import json
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import openpyxl

import hypcbm_nb as hc


def bank_file(name, text):
    def prepare(folder):
        (folder / name).write_text(text())
        return lambda: hc.load_concepts(folder / name)

    return prepare


def phrases(count):
    return [f"concept {n}" for n in range(count)]


def far_cell(folder):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["A1048576"].number_format = "concept", "fur", "0.0"
    book.save(folder / "bank.xlsx")
    return lambda: hc.load_concepts(folder / "bank.xlsx")


CASES = {
    "10,000 parents": bank_file(
        "a.csv", lambda: "concept,parent\n" + "".join(f"c{n + 1},c{n}\n" for n in range(10_000))
    ),
    "10,000 classes share a concept": bank_file("a.json", lambda: json.dumps({n: ["fur"] for n in phrases(10_000)})),
    "a formatted cell at A1048576": far_cell,
    "200,001 concepts, text": bank_file("a.txt", lambda: "\n".join(phrases(200_001))),
    "200,001 concepts, JSON": bank_file("a.json", lambda: json.dumps({"cat": phrases(200_001)})),
    "200,001 concepts, CSV": bank_file("a.csv", lambda: "concept,class\n" + ",cat\n".join(phrases(200_001))),
    "1,000,000 concepts, text": bank_file("a.txt", lambda: "\n".join(phrases(1_000_000))),
    "1,000,000 concepts, CSV": bank_file("a.csv", lambda: "concept,class\n" + ",cat\n".join(phrases(1_000_000))),
    "50 million [": bank_file("a.json", lambda: "[" * 50_000_000),
    "50 million letters": bank_file("a.txt", lambda: "a" * 50_000_000),
    "50 million letters, CSV": bank_file("a.csv", lambda: "concept\n" + "a" * 50_000_000),
    "25 million lines": bank_file("a.txt", lambda: "a\n" * 25_000_000),
    "14,000 × 14,000 floats": lambda folder: lambda: hc.load_images([np.broadcast_to(0.5, (14_000, 14_000))]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    hc.load_concepts(["imports"]), hc.load_images("sample", verify=False)
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            read = CASES[name](Path(folder))
            start = time.process_time()
            try:
                outcome = repr(read())
            except ValueError as error:
                outcome = f"refused: {str(error).replace(folder, '')[:70]}"
            seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            print(f"{name:32} {seconds:6.2f} s  {peak:5.0f} MB so far  {outcome}", flush=True)
