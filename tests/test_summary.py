"""The summary for a paper."""

import numpy as np
import pandas as pd
import pytest
import spots
import toys
from click.testing import CliRunner
from sklearn.metrics import confusion_matrix

import hypcbm_nb as hc
from hypcbm_nb.cli import main


def unfitted(**options):
    return hc.baselines.PCBM(toys.bank(), toys.backbone(), budget=6, budgets=(), **options)


def test_enough_held_out_photos_are_measured_as_they_are(monkeypatch):
    monkeypatch.setattr("hypcbm_nb.widgets.summary._ENOUGH", 20)
    data = toys.images(25, noise=130)
    train, test = data.split()
    model = unfitted(risk=0.2).fit(train)
    summary, predicted = hc.summarise(model, data), model.predict(test)
    assert summary.confusion.to_numpy().tolist() == confusion_matrix(test.labels, predicted).tolist()
    table = summary.overall.set_index("method")
    assert table.photos.tolist() == [20, model.is_sure(test).sum(), 20, 20]
    assert table.accuracy["Always the commonest class"] == 0.25 < 0.6 < table.accuracy["Linear probe"]
    last, known = summary.referral.iloc[-1], model.is_known(test)
    assert (last.answered, last.errors) == (known.sum(), (predicted != test.labels)[known].sum())
    assert all(
        words in summary.methods
        for words in ("fitted on 64 photos", "on 20 held-out", f"hypcbm-nb {hc.__version__}", "within 20%")
    )
    assert "accepted risk" in summary._repr_html_() and not summary.caveat


def test_cross_validation_keeps_a_subject_in_one_fold_and_sees_no_test_label():
    """Each subject has a look of its own and a random label, so only a leak can beat chance."""
    pixels, subjects = toys.pixels(3, noise=10, n_classes=20)
    labels = np.array(toys.CLASSES)[subjects % 4]
    data = hc.load_images(pixels, labels, groups=subjects)
    model = unfitted().fit(data)
    summary = hc.summarise(model, data)
    assert (summary.outcomes.groupby(subjects).fold.nunique() == 1).all() and summary.outcomes.fold.nunique() == 5
    assert summary.outcomes.truth.tolist() == labels.tolist() and "one subject" in summary.methods
    assert summary.overall.accuracy.max() < 0.5 < 0.7 < model.score(data)
    with pytest.warns(hc.HypCBMWarning, match="training photos"):
        assert "flatters" in hc.summarise(model, data[:8], cross_validate=False).methods
    with pytest.raises(ValueError, match="needs labelled photos"):
        hc.summarise(model, list(data))


def test_the_command_writes_tables_and_a_report_that_name_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load, data = hc.load, spots.images(10, paper={"rust": (230, 190, 190)})
    monkeypatch.setattr(hc, "load", lambda path, **_: load(path, backbone=spots.backbone()))
    labels = np.where(data.labels == "mould", "=mould&", data.labels)
    photos = hc.load_images(folder := toys.write_folder(tmp_path / "private", hc.load_images(data, labels)))
    hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(photos.split()[0]).save("m.safetensors")
    result = CliRunner().invoke(main, ["summary", "m.safetensors", str(folder), "-o", "out"])
    assert result.exit_code == 0 and "5-fold cross-validation over 30 photos" in result.stdout
    assert pd.read_csv("out/overall.csv").photos.tolist() == [30, 6, 30, 30]
    assert "shortcut" in pd.read_csv("out/findings.csv").problem.tolist()
    texts = {file.name: file.read_text("utf-8") for file in (tmp_path / "out").iterdir()}
    assert len(texts) == 8 and not any("private" in text for text in texts.values())
    assert "'=mould" in texts["confusion.csv"] and ",=mould" not in texts["confusion.csv"]
    assert "cross-validated" in texts["report.html"] and "=mould&<" not in texts["report.html"]
    (tmp_path / "out/methods.txt").write_text("my own words")
    assert "may hold your work" in CliRunner().invoke(main, "summary m.safetensors private -o out").stderr
