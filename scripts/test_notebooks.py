"""Run every notebook in one process, which imports torch once.

python scripts/test_notebooks.py
"""

import os
import sys
from typing import Any

import nbdev.test
from execnb.shell import CaptureShell


class ForgetfulShell(CaptureShell):
    """A shell outlives its notebook, and would keep every model and its features."""

    def run_all(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().run_all(*arguments, **options)
        finally:
            self.user_ns.clear()


if __name__ == "__main__":
    status = 0
    try:
        nbdev.test.CaptureShell = ForgetfulShell
        nbdev.test.nbdev_test(path="nbs", n_workers=0, timing=True)
    except SystemExit as stop:
        status = int(bool(stop.code))
    sys.stdout.flush()
    sys.stderr.flush()
    # A normal exit collects garbage once for each notebook's shell, which takes minutes.
    os._exit(status)
