"""List the operators that a release of torch has for the CPU and not for Apple's GPUs, from its own table.

pip download torch==2.6.0 --no-deps --platform macosx_11_0_arm64
python scripts/list_missing_mps.py torch-2.6.0-*.whl > tests/missing_on_mps.txt
"""

import sys
import textwrap
import zipfile

import yaml

with zipfile.ZipFile(sys.argv[1]) as wheel:
    table = yaml.safe_load(wheel.read("torchgen/packaged/ATen/native/native_functions.yaml"))
OPERATORS = {entry["func"].split("(")[0]: entry for entry in table}


def missing(name: str) -> bool:
    entry = OPERATORS[name]
    kernels = " ".join(entry.get("dispatch", {})).replace(",", " ").split()
    if "MPS" in kernels or any(kernel.startswith("Composite") for kernel in kernels):
        return False
    if "structured_delegate" in entry:
        return missing(entry["structured_delegate"])
    return "CPU" in kernels or "ufunc_inner_loop" in entry


print(textwrap.fill(" ".join(sorted(filter(missing, OPERATORS))), 120))
