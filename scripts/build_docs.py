"""Build the site into _docs/ and check its links.

python scripts/build_docs.py

Quarto must be on PATH, or installed from conda-forge into .tools/quarto.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).parent.parent.resolve()
SITE, QUARTO = ROOT / "_docs", ROOT / ".tools" / "quarto"
BUILD = """
export CONDA_PREFIX="$1" PATH="$PATH:$1/bin" PYTHONPATH="$PWD/scripts"
for script in "$1"/etc/conda/activate.d/*.sh; do [ -f "$script" ] && . "$script"; done
nbdev-docs --n-workers 0
"""


class Page(HTMLParser):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self.links: list[str] = []
        self.anchors = {""}
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links += [value for name, value in attrs if value and name in ("href", "src")]
        self.anchors |= {value for name, value in attrs if value and name == "id"}


def broken_links() -> Iterator[str]:
    pages = {file: Page(file) for file in SITE.rglob("*.html")}
    if SITE / "index.html" not in pages:
        yield "The site has no index.html."
    for file, page in pages.items():
        for link in map(urlsplit, page.links):
            if link.scheme:
                continue
            target = (file.parent / unquote(link.path)).resolve() if link.path else file
            target = target / "index.html" if target.is_dir() else target
            found = unquote(link.fragment) in pages[target].anchors if target in pages else target.is_file()
            if not found:
                yield f"{file.relative_to(SITE)}: broken link {link.geturl()}"


if __name__ == "__main__":
    # nbdev would otherwise try to install Quarto with sudo.
    if not (shutil.which("quarto") or QUARTO.is_dir()):
        sys.exit("The docs need Quarto: micromamba create --prefix ./.tools/quarto --channel conda-forge quarto")
    subprocess.run(["bash", "-c", BUILD, "build", QUARTO], cwd=ROOT, check=True)
    # Quarto adds these two libraries to every page with HTML output. Nothing here uses them.
    unused = r"<script[^>]*(?:requirejs|jquery)[^>]*></script>|<script[^>]*>define\('jquery'.*?</script>"
    for file in SITE.rglob("*.html"):
        file.write_text(re.sub(unused, "", file.read_text("utf-8")), "utf-8")
    sys.exit("\n".join(broken_links()) or 0)
