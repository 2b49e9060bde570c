"""Write README.md from nbs/index.ipynb. Unlike nbdev-readme, it needs no Quarto and keeps links inside the repository.

python scripts/write_readme.py
"""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def readme() -> str:
    blocks = ["<!-- Written from nbs/index.ipynb by scripts/write_readme.py. -->"]
    for cell in json.loads((ROOT / "nbs" / "index.ipynb").read_text("utf-8"))["cells"]:
        text = "".join(line for line in cell["source"] if not line.startswith("#|"))
        is_code = cell["cell_type"] == "code"
        blocks.append(f"```python\n{text}\n```" if is_code else re.sub(r"\]\((?!https?:|#)", "](nbs/", text))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    (ROOT / "README.md").write_text(readme(), "utf-8")
