"""check_data, reliance and the audit find what was planted, and say what to do about it."""

import io
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import spots
import toys
from click.testing import CliRunner
from PIL import Image, ImageDraw, ImageOps

import hypcbm_nb as hc
from hypcbm_nb.checks import class_doubts
from hypcbm_nb.checks.copies import Copies
from hypcbm_nb.checks.cue_use import Remedy
from hypcbm_nb.checks.shortcuts import Shortcuts
from hypcbm_nb.cli import main
from hypcbm_nb.data.cues import find_cues

check = partial(hc.check_data, backbone=toys.backbone())
PINK, TWINS = {"rust": (250, 170, 190)}, {"plain": None, "rust": None}


def encoded(image, kind="png", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def of(table, problem):
    return table[table.problem == problem]


@pytest.fixture
def faulty(tmp_path):
    """A folder with a dog among the cars, a black frame among the cats, and a truck that is also filed as a dog."""
    data = toys.images(15, noise=25)
    toys.write_folder(tmp_path / "photos", data)
    (tmp_path / "photos/dog/002.png").rename(tmp_path / "photos/car/=<b>dog.png")
    Image.new("RGB", (8, 8)).save(tmp_path / "photos/cat/black.png")
    data[3].save(tmp_path / "photos/dog/truck.png")
    return tmp_path / "photos"


def test_faults_are_found_shown_and_mended(faulty, tmp_path):
    table = check(data := hc.load_images(faulty))
    names = [name.removeprefix(str(faulty)).replace("\\", "/") for name in data.names]
    found = {(row.problem, row.likely, *(names[n] for n in row.images)) for row in table[table.cue == ""].itertuples()}
    assert found == {
        ("wrong label", "dog", "/car/=<b>dog.png"),
        ("wrong label", "truck", "/dog/truck.png"),
        ("no class", None, "/cat/black.png"),
        ("copy", None, "/dog/truck.png", "/truck/003.png"),
    }
    assert table.severity.is_monotonic_decreasing and (table.cost != "").all() and (table.remedy != "").all()
    mended = table.mended()
    assert len(mended) == len(data) - 3 and len(mended.skipped) == 3 and (check(mended).cue != "").all()
    page = table.save(tmp_path / "page.html").read_text("utf-8")
    assert "&lt;b&gt;dog" in page and "<b>dog" not in page and str(tmp_path) not in page and "data:image" in page


def test_the_command_writes_a_sheet_that_loads(faulty, monkeypatch):
    monkeypatch.setattr("hypcbm_nb.commands.given.backbone", lambda options: toys.backbone())
    monkeypatch.chdir(faulty.parent)
    result = CliRunner().invoke(main, "check photos -o findings.csv --mended out/labels.csv")
    assert result.exit_code == 0 and "looks like 'dog'" in result.output, result.output
    sheet = hc.load_images("out/labels.csv")
    assert len(sheet) == 59 and [b for a, b in zip(sheet.names, sheet.labels, strict=True) if "<b>" in a] == ["dog"]
    assert "black.png" in of(pd.read_csv("findings.csv"), "no class").images.item()
    assert "same file" in CliRunner().invoke(main, "check photos -o a.csv --mended a.csv").output


def test_changed_copies_are_found_and_lookalikes_are_not():
    leaves = [image.reduce(2) for image in hc.load_images("sample-leaves", verify=False)[:30]]
    spotted = ImageOps.mirror(leaves[4])
    ImageDraw.Draw(spotted).ellipse((120, 60, 130, 70), "orange")
    made = [
        encoded(ImageOps.mirror(leaves[0]), "jpeg"),
        encoded(leaves[1].crop((14, 3, 250, 120)), "jpeg"),
        encoded(ImageOps.mirror(leaves[2]).crop((0, 8, 240, 128)).resize((160, 80)), "webp"),
        encoded(leaves[3].reduce(2)),
        spotted,
    ]
    data = hc.load_images([*leaves, *made], ["leaf"] * 35)
    table = check(data, checks=[Copies()])
    assert sorted(table.images) == [[row, 30 + row] for row in range(4)]
    # Splits know the resized one already.
    assert table.text().count("same photo") == 3 and table.summary.endswith(": 1.") and len(table.mended()) == 32


VIGNETTE = Image.radial_gradient("L").resize((64, 64)).point(lambda v: min(255, 1.2 * v))
CUES = {
    "border": lambda image: encoded(ImageOps.expand(image.resize((56, 56)), 4, "blue")),
    "backdrop": lambda image: encoded(Image.fromarray(np.asarray(image) // np.uint8([1, 1, 2]))),
    "size": lambda image: encoded(image.resize((128, 128), Image.Resampling.NEAREST)),
    "file type": lambda image: encoded(image, "bmp"),
    "brightness": lambda image: encoded(Image.composite(image, image.point(lambda v: v // 2), VIGNETTE)),
    None: encoded,
}


@pytest.mark.parametrize("cue", CUES)
def test_a_shortcut_names_its_class_and_no_other(cue):
    random, labels = np.random.default_rng(0), ["a", "b", "c"] * 20
    photos = [Image.fromarray(random.integers(100, 256, (16, 16, 3), np.uint8)).resize((64, 64), 0) for _ in labels]
    data = hc.load_images([CUES[cue if b == "b" else None](a) for a, b in zip(photos, labels, strict=True)], labels)
    table = check(data, checks=[Shortcuts()])
    assert table[["cue", "class"]].to_numpy().tolist() == [[cue, "b"]] * bool(cue)
    assert all(set(data.labels[rows]) == {"b"} and len(rows) >= 18 for rows in table.images)
    assert check(data[:15], checks=[Shortcuts()]).empty


def test_the_outline_of_a_centred_subject_is_no_stamp():
    random, photos, targets = np.random.default_rng(0), [], np.arange(160) % 2
    for target in targets:
        photos.append(Image.new("RGB", (96, 96), "white"))
        ImageDraw.Draw(photos[-1]).circle(
            48 + random.normal(0, 1.2, 2), 16 + 20 * target + random.normal(0, 1.2), "purple"
        )
    assert not find_cues(hc.ImageSet(hc.load_images(photos, verify=False).refs), targets)


@pytest.mark.parametrize("stamp", [False, True])
def test_the_outline_of_a_closely_cropped_subject_is_no_stamp_and_hides_none(stamp):
    random, photos, targets = np.random.default_rng(0), [], np.arange(60) % 2
    for target in targets:
        photos.append(Image.new("RGB", (160, 160), "white"))
        pen, colour = ImageDraw.Draw(photos[-1]), tuple(random.integers(150, size=3).tolist())
        pen.regular_polygon((80, 80, 80), 40 if target else 3, 0 if target else int(random.integers(360)), colour)
        pen.text((2, 146), "(C)" * int(stamp and target), "grey")
    found = find_cues(hc.ImageSet(hc.load_images(photos, verify=False).refs), targets)
    assert [cue.words for cue in found] == ["a stamp or watermark at the bottom left"] * stamp


def test_odd_input_is_checked_or_refused_with_a_reason(train):
    assert check(hc.ImageSet(train.refs)).empty and check(train[:2]).empty
    assert check([Image.new("RGB", (1, 1))] * 40, [0, 1] * 20).problem.tolist() == ["copy"]
    with pytest.raises(ValueError, match="at least two"):
        check(train[:1])
    with pytest.raises(ValueError, match="one label per image"):
        check(train, [0, 1])
    with pytest.raises(ValueError, match="of features"):
        hc.check_data(np.eye(12), np.arange(12) % 2).mended()


def test_a_fit_warns_once_of_the_worst(faulty, tiny_vit):
    model, data = hc.baselines.LinearProbe(["fur"], str(tiny_vit)), hc.load_images(faulty)
    with pytest.warns(hc.HypCBMWarning, match=r"(?s)check_data.*'truck.png', '003.png' are the same photo"):
        model.fit(data)
    with warnings.catch_warnings(action="error"):
        model.fit(data)


def top(model, label):
    return model.concepts_[model.coef_[model.classes_.tolist().index(label)].argmax()]


@pytest.mark.parametrize("how", ["cover", "swap"])
def test_a_model_relies_on_the_spot_until_it_is_banned(how):
    model, test = spots.model(), spots.images(8, 1)
    found = model.reliance(test, look := top(model, "rust"), how=how)
    table = found.table
    assert found.relies and set(test.labels[table.image]) == {"rust"} and (table.share == table.control_share).all()
    assert (table.changed_to != "rust").all() and (table.control_to == "rust").mean() > 0.7
    assert model.predict(found.pictures[0]).tolist() == table.loc[0, ["predicted", "changed_to", "control_to"]].tolist()
    assert model.reliance(test, look, photos=3).relies is None and "none of the" in repr(model.reliance(test[:2], look))
    for name in np.array(model.concepts_)[model.coef_.any(0)]:
        model.ban(name, refit=False)
    assert model.reliance(test, look, how="cover").relies is False


def test_reliance_on_the_command_line_and_its_refusals(tmp_path, monkeypatch, fitted):
    monkeypatch.setattr(hc, "load", partial(hc.load, backbone=spots.backbone()))
    monkeypatch.chdir(tmp_path)
    toys.write_folder(tmp_path / "photos", data := spots.images(6))
    (model := spots.model()).save("m.safetensors")
    result = CliRunner().invoke(main, ["reliance", "m.safetensors", "photos", top(model, "rust"), "-o", "out.csv"])
    assert "The model relies on" in result.output and pd.read_csv("out.csv").image.str.contains("rust").all()
    for arguments, words in [((data, "nothing"), "Unknown concept"), ((np.eye(3), top(model, "rust")), "Give images")]:
        with pytest.raises(ValueError, match=words):
            model.reliance(*arguments)
    with pytest.raises(ValueError, match="cannot say where"):
        fitted("PCBM").reliance(data, "fur")


def test_the_audit_tells_a_used_cue_from_an_idle_one_and_its_ban_is_the_explorers():
    with pytest.warns(hc.HypCBMWarning, match="backdrop"):
        guilty = hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(spots.images(10, 0, TWINS, paper=PINK))
    idle = of(spots.model().audit(spots.images(12, 1, paper=PINK)), "background").iloc[0]
    assert (idle["class"], idle.used, idle.ban) == ("rust", False, ())
    test = spots.images(12, 1, TWINS, paper=PINK)
    used = of(guilty.audit(test), "background").iloc[0]
    assert used.used and used.ban and not guilty.edits_
    session = hc.widgets.Session(guilty, test)
    session.checking.run_checks()
    session.checking.open_finding(0)
    session.checking.apply_remedy(0)
    assert [edit.concept for edit in guilty.edits_] == list(used.ban)
    assert f"from 100% to {guilty.score(test):.0%}" in used.finding and guilty.score(test) < 0.8
    assert session.checking.remedy(0)[1].endswith(f"Right before: 24 of 24. Now: {24 * guilty.score(test):.0f} of 24.")


def test_the_audit_offers_no_bans_that_mend_nothing(monkeypatch):
    with pytest.warns(hc.HypCBMWarning, match="backdrop"):
        guilty = hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(spots.images(10, 0, TWINS, paper=PINK))
    monkeypatch.setattr(class_doubts, "remedy", lambda bottleneck, *_: Remedy(guilty.concepts_[:1], bottleneck, False))
    used = of(guilty.audit(spots.images(12, 1, TWINS, paper=PINK)), "background").iloc[0]
    assert used.used and used.ban == () and "Bans do not end its use" in used.finding and "Banning" not in used.finding


def test_the_audit_names_misfiled_photos_and_counts_idle_concepts_once(faulty):
    model = hc.baselines.PCBM(toys.bank(), toys.backbone(aligned=True), budgets=())
    cats = toys.images(3, seed=5, noise=25)[1::4]
    table = model.fit(hc.load_images(faulty)).audit(hc.ImageSet(cats.refs, ["cat", "cat", "truck"]), probes=0)
    wrong = of(table, "wrong label").set_index("class")
    assert "<b>dog.png looks like 'dog'" in wrong.finding["car"] and wrong.images["car"] == []
    assert wrong.images["truck"] == [2]
    unseen = ~(model.concept_proba(cats) > 0.5).any(0)
    assert unseen.sum() > 1 and of(table, "never on").finding.item().startswith(f"{unseen.sum()} concepts")
