"""Check an installed copy as a user has it. Run it outside the checkout, in an environment without nbdev."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import hypcbm_nb as hc

assert importlib.util.find_spec("nbdev") is None and Path(hc.__file__).is_relative_to(sys.prefix)
with tempfile.TemporaryDirectory() as folder:
    subprocess.run([Path(sys.executable).with_name("hypcbm"), "demo", "--out", folder], check=True)
    explorer = hc.explore(hc.load(Path(folder) / "leaves.safetensors"), hc.load_images("sample-leaves").split()[1])
# The demo's photos may all be in the cache, so this makes the installed encoders run.
assert explorer.session.model.predict(Image.new("RGB", (32, 32), "olive"))[0] in explorer.session.model.classes_
assert "canvas" in str(explorer.disk._esm) and explorer.disk.scene["crops"]
assert "hc-pictured" in explorer.image.html and "feline" in hc.generate_concepts(["tiger", "oak"])
