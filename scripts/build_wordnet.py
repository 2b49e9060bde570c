"""Build the bundled extract of WordNet 3.0's nouns from Debian's wordnet-base.

python scripts/build_wordnet.py /usr/share/wordnet
"""

import json
import lzma
import re
import sys
from pathlib import Path

ASSETS = Path(__file__).parent.parent / "hypcbm_nb" / "assets"


def records(file: Path) -> list[str]:
    return [line for line in file.read_text().splitlines() if not line.startswith("  ")]


def main(folder: Path) -> None:
    lines = records(folder / "data.noun")
    number = {line[:8]: row for row, line in enumerate(lines)}
    synsets = []
    for line in lines:
        head, gloss = line.split(" | ", 1)
        fields = head.split()
        end = 4 + 2 * int(fields[3], 16)
        pointers = [fields[at : at + 3] for at in range(end + 1, len(fields), 4)]
        parents, instance_of, parts = ([number[p[1]] for p in pointers if p[0] == kind] for kind in ("@", "@i", "%p"))
        words = [word.replace("_", " ") for word in fields[4:end:2]]
        definition = re.split(r'[;:]\s*"', gloss)[0].strip(" ;")
        synsets.append([words, int(fields[1]), parents + instance_of, parts, definition, int(bool(instance_of))])
    senses = {}
    for fields in map(str.split, records(folder / "index.noun")):
        senses[fields[0].replace("_", " ")] = [number[offset] for offset in fields[-int(fields[2]) :]]
    plurals = {words[0]: words[1] for words in map(str.split, records(folder / "noun.exc"))}
    adjectives = [line.split()[0] for line in records(folder / "index.adj") if line.split()[0].isalpha()]
    extract = {"synsets": synsets, "senses": senses, "plurals": plurals, "adjectives": adjectives}
    (ASSETS / "wordnet-nouns.json.xz").write_bytes(lzma.compress(json.dumps(extract, separators=(",", ":")).encode()))
    notice = [line for line in (folder / "data.noun").read_text().splitlines() if line.startswith("  ")]
    licence = "\n".join(re.sub(r"^\s*\d+ ?", "", line).rstrip() for line in notice)
    (ASSETS / "wordnet-LICENSE.txt").write_text(licence + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
