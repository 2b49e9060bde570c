import json
from dataclasses import replace

import pandas as pd
import pytest
import toys

import hypcbm_nb as hc
from hypcbm_nb.evaluate import suite
from hypcbm_nb.models.training import train_by_adam

pytestmark = pytest.mark.usefixtures("short_lift", "short_supcbm")
FAMILIES = {"animal": "canine feline rodent primate bird", "vehicle": "truck bicycle boat aircraft van"}
KINDS = {f"{family} {kind}": (family, kind) for family, kinds in FAMILIES.items() for kind in kinds.split()}


@pytest.fixture
def short_supcbm(monkeypatch):
    def briefly(parameters, loss, examples, epochs, rate):
        return train_by_adam(parameters, loss, examples, min(epochs, 10), rate)

    monkeypatch.setattr("hypcbm_nb.models.supcbm.train_by_adam", briefly)


@pytest.fixture(scope="module")
def study(tiny_vit, tmp_path_factory):
    train, test = (toys.images(10, seed, 15 + 20 * seed, list(KINDS)) for seed in (0, 1))
    parts = hc.load_concepts({label: {"kind": [*names, f"{label}!"]} for label, names in KINDS.items()})
    backbone, other = hc.load_backbone(tiny_vit, text=toys.Hashed()), toys.backbone()
    bank = hc.load_concepts(KINDS)
    places = tmp_path_factory.mktemp("places") / "parts.csv"
    sides = [pd.DataFrame({"path": test.names, "part": part, "x": x, "y": 4}) for x, part in enumerate(FAMILIES)]
    pd.concat(sides).to_csv(places, index=False)
    settings = {"scorer": "random", "places": places}
    return suite.Study(train, test, bank, backbone, parts, [other], 2, (1, 2), (0, 1), 4, (1,), **settings)


@pytest.mark.parametrize("name", suite.EXPERIMENTS)
def test_an_experiment_is_written_drawn_and_resumed(name, study, tmp_path, monkeypatch):
    chart = getattr(hc.plots, suite.EXPERIMENTS[name][1])
    table = suite.run_experiment(name, study, tmp_path, lambda frame: chart(frame).to_json())
    assert len(pd.read_csv(tmp_path / f"{name}.csv")) == len(table) > 0
    assert json.loads((tmp_path / f"{name}.html").read_text())["data"]
    assert "accuracy" not in table or table.accuracy.max() > 0.3
    settings = json.loads((tmp_path / f"{name}.json").read_text())["settings"]
    assert settings["seeds"] == [0, 1] and "torch" in settings["versions"]
    monkeypatch.setitem(suite.EXPERIMENTS, name, (lambda study: pd.DataFrame({"rerun": [1]}), "table"))
    pd.testing.assert_frame_equal(suite.run_experiment(name, study, tmp_path), table, check_dtype=False)
    monkeypatch.setattr(study, "test", study.test[1:])
    assert "rerun" in suite.run_experiment(name, study, tmp_path)


def test_a_study_keeps_to_the_named_methods(study):
    baselines = suite.EXPERIMENTS["anec-baselines"][0]
    table = baselines(replace(study, only=["P-CBM", "HypCBM"]))
    assert set(table.method) == {"P-CBM"}
    # Wilson's bounds are the shares from which the measured one lies 1.96 standard errors away.
    for bound in (table.low, table.high):
        errors = (bound * (1 - bound) / len(study.test)) ** 0.5
        assert list((table.accuracy - bound).abs()) == pytest.approx(list(1.96 * errors), abs=1e-4)
    for only, words in ((["PCBM"], "P-CBM"), (["HypCBM"], "at least one")):
        with pytest.raises(ValueError, match=words):
            baselines(replace(study, only=only))


def test_the_interval_is_students(train, test):
    control = hc.baselines.RandomConcepts(toys.bank(), toys.backbone(), budget=1, budgets=())
    row = hc.evaluate.compare(train, test, methods={"random": control}, seeds=(0, 1)).iloc[0]
    first, second = (control.set_params(random_state=seed).fit(train).score(test) for seed in (0, 1))
    assert first != second and row.high - row.accuracy == pytest.approx(12.706 * abs(first - second) / 2, rel=1e-3)


def test_charts_keep_names_as_text():
    frame = pd.DataFrame({"method": "<b>x</b>", "removed": [0, 1], "accuracy": [1, 0]})
    assert hc.plots.removal(frame).data[0].name == "&lt;b&gt;x&lt;/b&gt;"
