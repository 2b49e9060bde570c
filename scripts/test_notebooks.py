"""Run every notebook in one process, which imports torch once.

python scripts/test_notebooks.py
"""

import os
import sys

from nbdev.test import nbdev_test

if __name__ == "__main__":
    status = 0
    try:
        nbdev_test(path="nbs", n_workers=0)
    except SystemExit as stop:
        status = int(bool(stop.code))
    sys.stdout.flush()
    sys.stderr.flush()
    # A normal exit collects garbage once for each notebook's shell, which takes minutes.
    os._exit(status)
