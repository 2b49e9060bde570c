"""What is held out stays held out, and a rare class is neither given up nor hidden by the score."""

import numpy as np
import pytest
import spots
import torch
import toys
from click.testing import CliRunner
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.commands import fitting, given
from hypcbm_nb.correct.lessons import examples_so_far


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("hypcbm_nb.commands.given.backbone", lambda options: spots.backbone())
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False).stdout


def trained_on(file="model.safetensors"):
    return len(hc.load(file, backbone=spots.backbone()).bottleneck_.trained_on)


def test_a_folders_val_and_test_parts_are_not_learned_from(run, tmp_path):
    for seed, (part, count) in enumerate({"train": 6, "val": 2, "test": 3}.items()):
        toys.write_folder(tmp_path / "photos" / part, spots.images(count, seed))
    with pytest.warns(hc.HypCBMWarning, match="Only the 18 training images"):
        model = hc.HypCBM(None, spots.backbone()).fit("photos", sample_weight=np.ones(33))
        assert len(model.training_.targets) == 18 == len(model.use_training_data("photos").training_.targets)
    assert "Fitted 33" in run("fit photos --test-size 0") and trained_on() == 33


def test_concepts_are_found_without_the_photos_that_fit_holds_out(run, tmp_path, monkeypatch):
    toys.write_folder(tmp_path / "photos", spots.images(10))
    searched = []
    monkeypatch.setattr(hc, "discover_concepts", lambda train, **_: searched.extend(train.names) or toys.bank())
    run("concepts photos --seed 3")
    run("fit photos --seed 3")
    model = hc.load("model.safetensors", backbone=spots.backbone())
    assert hc.widgets.remembered_split(model, hc.load_images("photos"))[0].names == searched and len(searched) == 24


def test_the_command_line_names_the_group_and_split_columns(run, tmp_path):
    data = hc.load_images(toys.write_folder(tmp_path / "photos", spots.images(8)))
    rows = [
        f"{name},{data.labels[n]},p{n // 4},{'test' if n % 8 == 0 else 'train'}" for n, name in enumerate(data.names)
    ]
    (tmp_path / "sheet.csv").write_text("\n".join(["path,label,who,purpose", *rows]))
    assert "Accuracy on 3 held-out" in run("fit sheet.csv --split-column purpose")
    run("fit sheet.csv --group who --test-size 0.4")
    held = hc.widgets.remembered_split(hc.load("model.safetensors", backbone=spots.backbone()), data)[1]
    assert set(np.bincount([data.names.index(name) // 4 for name in held.names])) <= {0, 4}


def test_fit_prints_each_recall_and_the_majority_rate():
    truth = np.array(["good"] * 6 + ["defect"])
    assert fitting._scores(["defect", "good", "odd"], truth, np.array(["good"] * 7)).splitlines() == [
        "Accuracy on 7 held-out images: 85.7%. Always saying 'good' would get 85.7%.",
        "  defect: 0 of 1 found (0%)",
        "  good: 6 of 6 found (100%)",
        "  odd: none held out",
    ]


@pytest.mark.parametrize("kind", [hc.baselines.PCBM, hc.baselines.LinearProbe])
def test_a_rare_class_that_looks_alike_is_still_named(kind):
    def parts(good, defective, seed):
        features = np.random.RandomState(seed).normal(0, 1, (good + defective, 48)) * np.r_[1, [0.05] * 47] + 3
        features[good:, 0] += 1
        return features.astype(np.float32), ["good"] * good + ["defect"] * defective

    model = kind(toys.bank(), toys.backbone(aligned=True)).fit(*parts(300, 30, 0))
    # With means one deviation apart, the best rule for odds of 10 to 1 finds 4% of the defects, and for 3 to 2, 54%.
    assert 0.25 < model.score(*parts(0, 500, 1)) < 0.7 and model.score(*parts(500, 0, 2)) > 0.7


def test_the_later_answer_stands_however_the_example_is_given(tmp_path):
    model, healthy = spots.model(), spots.images(2, 3)[0]
    # So large a JPEG is decoded at a smaller size from its path, and gets other features than when it is opened.
    spots.images(1, 4)[2].resize((1000, 1000)).save(file := tmp_path / "photo.jpg")
    model.backbone_.image_encoder.enough_pixels = 64
    model.teach("mine", yes=[file, spots.images(1, 5)[2]], no=[healthy])
    model = hc.load(model.save(tmp_path / "model"), backbone=model.backbone_).use_training_data(spots.images())
    model.teach("mine", no=[Image.open(file)])
    first, second = model.edits_
    marks = examples_so_far(model.edits_, model.n_features_in_, first.yes.features)
    assert not torch.equal(first.yes.features[:1], second.no.features) and marks.yes.tolist() == [True, False, False]
    with pytest.raises(ValueError, match="both as yes and as no"):
        model.teach("mine", yes=[file], no=[Image.open(file)])


def test_other_backbones_get_the_precision(run, tmp_path, monkeypatch):
    toys.write_folder(tmp_path / "photos", spots.images(6))
    asked, backbone = [], spots.backbone()
    monkeypatch.setattr(given, "backbone", lambda options: backbone)
    monkeypatch.setattr(hc, "load_backbone", lambda name, **options: asked.append(options) or backbone)
    run("evaluate photos --budgets 2 --other-backbone second --precision bfloat16")
    assert asked[0]["precision"] == "bfloat16"


def test_a_launcher_without_a_local_rank_still_gives_each_rank_a_gpu(monkeypatch):
    monkeypatch.setattr("os.environ", {"WORLD_SIZE": "4", "RANK": "3"})
    for name, value in {"cuda.is_available": True, "cuda.device_count": 2, "distributed.init_process_group": 0}.items():
        monkeypatch.setattr(f"torch.{name}", lambda *_, value=value, **__: value)
    monkeypatch.setattr("atexit.register", lambda function: None)
    monkeypatch.setattr(given, "Ranks", lambda group: None)
    given.ranks(options := {"device": None})
    assert options["device"] == "cuda:1"


def test_a_readers_remedy_is_given_in_flags_and_works(run, tmp_path):
    data = hc.load_images(toys.write_folder(tmp_path / "photos", spots.images(5)))
    rows = [f"{name},{label},{n or ''}" for n, (name, label) in enumerate(zip(data.names, data.labels, strict=True))]
    (tmp_path / "sheet.csv").write_text("\n".join(["path,label,patient_no", *rows]))
    assert "--group ''" in CliRunner().invoke(main, "fit sheet.csv").stderr
    assert "Fitted 12" in run("fit sheet.csv --group ''")


def test_the_explorer_does_not_count_a_copy_of_a_training_photo(tmp_path):
    train, test = (part[:: len(part) // 6] for part in hc.load_images("sample-leaves").split())
    model = hc.baselines.LinearProbe(backbone=toys.backbone()).fit(train)
    train[0].resize((400, 200)).save(copy := tmp_path / "copy.jpg")
    every = hc.load_images([*train.refs, *test.refs, copy], [*train.labels, *test.labels, train.labels[0]])
    assert hc.widgets.remembered_split(model, every)[1].names == test.names
