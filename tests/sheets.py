"""Writing small pictures and tables, for the tests of the readers."""

import csv
import io

import openpyxl
import pandas as pd
from PIL import Image

FORMATS = ["csv", "semicolons", "tsv", "xlsx", "frame"]


def pictures(root, *names):
    """One picture for each name. Its shade is its place in the list."""
    for shade, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (shade, 0, 0)).save(root / name, "png")
    return root


def shades(data):
    return [image.getpixel((0, 0))[0] for image in data]


def labels_by_shade(data):
    return dict(zip(shades(data), data.labels.tolist(), strict=True))


def written(folder, text, name="sheet.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def workbook(file, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(file)
    return file


def table(folder, rows, kind):
    """`rows`, of which the first is the header, in one of `FORMATS`."""
    if kind == "frame":
        return pd.DataFrame(rows[1:], columns=rows[0])
    if kind == "xlsx":
        return workbook(folder / "table.xlsx", data=rows)
    text = io.StringIO()
    csv.writer(text, delimiter={"csv": ",", "semicolons": ";", "tsv": "\t"}[kind]).writerows(rows)
    return written(folder, text.getvalue(), "table.tsv" if kind == "tsv" else "table.csv")
