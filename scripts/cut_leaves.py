"""Cut the bundled coffee leaves from a label sheet of Esgario, Krohling and Ventura's photos (2020; MIT).

python scripts/cut_leaves.py leaves/labels.csv

The sheet has the columns path, label and split, and its photos have 512 × 256 pixels.
"""

import io
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

KEPT = {"train": 26, "test": 10}
ASSETS = Path(__file__).parent.parent / "hypcbm_nb" / "assets"


def smaller(file: Path) -> dict[str, object]:
    Image.open(file).convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=75, optimize=True)
    return {"bytes": buffer.getvalue(), "path": file.name}


def main(sheet: Path) -> None:
    rows = pd.read_csv(sheet)
    for split, count in KEPT.items():
        kept = rows[rows.split == split].groupby("label").head(count)
        columns = {"image": [smaller(sheet.parent / path) for path in kept.path], "label": list(kept.label)}
        table = pa.table(columns, metadata={"source": "Esgario, Krohling and Ventura 2020; MIT licence"})
        pq.write_table(table, ASSETS / f"leaves-{split}.parquet", write_statistics=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
