import io
import json
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import spots
import torch
import toys
from click.testing import CliRunner
from sheets import workbook, written

import hypcbm_nb as hc
from hypcbm_nb.backbones.embedding import embed_images
from hypcbm_nb.backbones.encoders import resolve_precision
from hypcbm_nb.cli import main
from hypcbm_nb.commands.running import flags_of
from hypcbm_nb.lifts import order
from hypcbm_nb.widgets import app


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_fit_predict_report_and_evaluate(tiny_vit, train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toys.write_folder(tmp_path / "photos", train).joinpath("cat/000 =bad.png").write_text("no")
    options = ["--backbone", tiny_vit, "--concepts", toys.bank().save("bank.xlsx")]
    fit = run("fit", "photos", *options, "--prune", "-o", "m.safetensors")
    assert fit.exit_code == 0 and "Accuracy on 24 held-out" in fit.stdout and "Skipped 1 files" in fit.stderr
    assert hc.load("m.safetensors").prune
    assert "=bad.png" in run("predict", "m.safetensors", "photos").stderr
    table = pd.read_csv(io.StringIO(run("predict", "m.safetensors", "photos", "--skip-unreadable", "--explain").stdout))
    good = table.dropna(subset="label")
    assert len(table) == 121 and good.label.tolist() == hc.load("m.safetensors").predict(good.image).tolist()
    assert good.familiar.tolist() == hc.load("m.safetensors").is_known(good.image).tolist()
    assert run("explore", "m.safetensors", "photos", "--report", "r.html").exit_code == 0
    page = (tmp_path / "r.html").read_text()
    assert "whiskers" in page and "on 24 held-out images" in page
    assert "linear_probe" in run("evaluate", "photos", "anec", *options, "--budgets", "1,2").stdout
    assert len(pd.read_csv("hypcbm-results/anec.csv")) == 4


def test_the_readers_options_reach_every_command(tiny_vit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # WordNet lacks these names, and the thousands of nouns that would place them take half a minute to embed.
    nouns = dict(list(order._reference_nouns().items())[::100])
    monkeypatch.setattr(order, "_reference_nouns", lambda: nouns)
    data = hc.load_images(toys.write_folder(tmp_path / "photos", toys.images(8)))
    rows = [[name, "кот" if n < 16 else "пёс", int(n % 4 > 0)] for n, name in enumerate(data.names)]
    text = "\n".join(",".join(map(str, row)) for row in [["path", "label", "split"], *rows])
    written(tmp_path, text, "labels.csv", "cp1251")
    written(
        tmp_path, "path,усы\n" + "\n".join(f"{row[0]},{row[2]}" for row in rows) + "\nstray.png,1", "seen.csv", "cp1251"
    )
    workbook(
        tmp_path / "bank.xlsx", old=[["concept"], ["a"]], new=[["name", "кот", "пёс"], ["усы", 1, 0], ["нос", 0, 1]]
    )
    reading = ["labels.csv", "--encoding", "cp1251", "--splits", "1=train,0=test"]
    bank = ["--concepts", "bank.xlsx", "--sheet", "new", "--layout", "concept rows", "--annotations", "seen.csv"]
    fit = run("fit", *reading, *bank, "--backbone", tiny_vit, "-o", "m.safetensors")
    assert "Accuracy on 8 held-out" in fit.stdout and "stray.png" in fit.stderr and "1252" not in fit.stderr
    model = hc.load("m.safetensors")
    assert model.classes_.tolist() == ["кот", "пёс"] and model.bank_["усы"].classes == ("кот",)
    assert "32 images are embedded" in run("embed", *reading, "--backbone", tiny_vit).stdout
    assert run("explore", "m.safetensors", *reading, "--report", "r.html").exit_code == 0
    workbook(tmp_path / "new.xlsx", one=[["path"], rows[0][:1]], two=[["path"], rows[1][:1]])
    assert rows[1][0] in run("predict", "m.safetensors", "new.xlsx", "--sheet", "two").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "nowhere"], "does not exist"),
        (["fit", "sample", "--backbone", "dino"], "Unknown backbone"),
        (["fit", "sample", "--model", "supcbm", "--prune"], "no sparse head to prune"),
        (["predict", __file__, "a.png"], "not a model file"),
        (["evaluate", "sample", "anek"], "nearest names are 'anec'"),
    ],
)
def test_an_error_is_one_line_unless_a_traceback_is_asked_for(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 1 and message in result.stderr and len(result.stderr.splitlines()) == 1
    assert isinstance(run(*arguments, "--traceback").exception, ValueError | OSError)


def test_importing_and_help_do_not_load_torch():
    script = (
        "import sys, hypcbm_nb.cli as c; c.main(['--help'], standalone_mode=False); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def torchrun(*program):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", *program]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return subprocess.run(launch, env=environment, capture_output=True)


def test_two_ranks_fit_from_files_to_a_saved_model(tiny_vit, tmp_path, empty_cache):
    folder, out = toys.write_folder(tmp_path / "photos", toys.images(50)), tmp_path / "m.safetensors"
    # The first rank sees 60 of the 160 training images.
    program = "from hypcbm_nb import cli, models\nimport hypcbm_nb.models.distributed\nmodels.distributed.SAMPLE = 60\n"
    (tmp_path / "small.py").write_text(program + "cli.main()")
    options = ["--backbone", tiny_vit, "--concepts", toys.bank().save(tmp_path / "bank.json"), "--eta", "1.9"]
    done = torchrun(tmp_path / "small.py", "fit", folder, *options, "-o", out)
    assert done.returncode == 0 and done.stdout.count(b"Fitted 160 images") == 1, done.stderr.decode()
    model, (train, test) = hc.load(out), hc.load_images(folder).split(None, 0)
    assert f"40 held-out images: {model.score(test):.1%}" in done.stdout.decode()
    problem = model.use_training_data(train).head_fitter().problem(model.bottleneck_)
    assert model.head_.objective == pytest.approx(hc.fit_head(lam=model.head_.lam, **problem).objective, rel=1e-3)


@pytest.mark.parametrize("sample", [24, 21], ids=["all photos", "a sample"])
def test_two_ranks_fit_looks_and_predict_says_why(sample, tmp_path, empty_cache):
    folder, out = toys.write_folder(tmp_path / "photos", spots.images(10)), tmp_path / "m.safetensors"
    program = f"from hypcbm_nb import cli\nfrom hypcbm_nb.models import distributed\ndistributed.SAMPLE = {sample}\n"
    (tmp_path / "small.py").write_text(program + "cli.main()")
    done = torchrun(tmp_path / "small.py", "fit", folder, "--backbone", spots.write_dino(tmp_path / "dino"), "-o", out)
    assert done.returncode == 0, done.stderr.decode()
    model, (train, test) = hc.load(out), hc.load_images(folder).split(None, 0)
    assert f"6 held-out images: {model.score(test):.1%}" in done.stdout.decode()
    assert (
        all(map(model.bottleneck_.is_look, model.concepts_)) and (model.coef_ >= 0).all() and model.score(train) > 0.6
    )
    assert model.explain(test[:1]).summary in run("predict", out, test.names[0], "--explain").stdout
    if sample == len(train):
        alone = hc.HypCBM(None, tmp_path / "dino").fit(train)
        assert model.concepts_ == alone.concepts_ and np.allclose(model.coef_, alone.coef_, rtol=1e-3)


def test_two_ranks_fill_one_cache_and_resume_after_a_kill(tiny_vit, tmp_path, empty_cache):
    folder = toys.write_folder(tmp_path / "photos", toys.images(300))
    # Rank 1 dies right after its first shard is stored.
    (tmp_path / "mortal.py").write_text(
        "import os\nfrom hypcbm_nb.backbones.cache import EmbeddingCache as Cache\nfrom hypcbm_nb.cli import main\n"
        "put = Cache.put\nif os.environ['RANK'] == '1':\n"
        f"    Cache.put = lambda *arguments: (put(*arguments), os.kill(os.getpid(), {int(signal.SIGKILL)}))\nmain()"
    )

    embed = ["embed", folder, "--backbone", tiny_vit]
    assert torchrun(tmp_path / "mortal.py", *embed).returncode != 0 and 256 <= hc.cache_info().vectors.sum() < 1200
    assert b"1200 images are embedded" in torchrun("-m", "hypcbm_nb", *embed).stdout
    assert hc.cache_info().vectors.sum() == 1200
    encoder, data = hc.load_backbone(tiny_vit, text=toys.Hashed()).image_encoder, hc.load_images(folder)
    alone, encoder.forward = encoder.encode(list(data)).cpu(), None
    assert np.allclose(embed_images(encoder, data.refs), alone, atol=1e-4)
    assert "1200" in run("cache").stdout and "of 1 encoders" in run("cache", "--clear").stdout


def test_a_note_is_said_once(monkeypatch):
    def export(**options):
        warnings.simplefilter("always")
        for words in ("few photos", "odd names", "few photos"):
            warnings.warn(words, hc.HypCBMWarning, stacklevel=1)

    monkeypatch.setattr("hypcbm_nb.commands.predicting.export", export)
    assert run("export", __file__).stderr == "Note: few photos\nNote: odd names\n"


def test_advice_names_only_what_a_command_can_do(tmp_path, monkeypatch):
    def export(**options):
        random = np.random.default_rng(0)
        hc.fit_head(random.normal(size=(60, 9)), np.arange(60) % 3, 1e-4, tol=1e-9, max_rounds=1)
        resolve_precision("int8", torch.device("meta"))

    monkeypatch.setattr("hypcbm_nb.commands.predicting.export", export)
    with warnings.catch_warnings(action="always"):
        said = run("export", __file__).stderr
    assert "did not converge" in said and "budget" in said and "max_rounds" not in said
    assert "--device 'cpu' (of hypcbm fit), or --precision 'auto'" in said and "precision=" not in said
    with pytest.warns(Warning, match="max_rounds"), pytest.raises(ValueError, match="precision='auto'"):
        export()


@pytest.mark.parametrize(
    ("work", "python", "command"),
    [
        (lambda: hc.HypCBM(toys.bank(), toys.backbone(), tau=5).fit(toys.images(4)), "Lower tau", "Give more specific"),
        (lambda: hc.HypCBM(None, spots.backbone(), eta=0.5).fit(spots.images(4)), "matrix head", "--eta is"),
        (lambda: hc.load_backbone("precomputed").features(toys.images(1)), "array", "--backbone"),
    ],
)
def test_a_refusal_offers_a_command_none_of_pythons_arguments(work, python, command, monkeypatch):
    monkeypatch.setattr("hypcbm_nb.commands.predicting.export", lambda **options: work())
    said = run("export", __file__).stderr
    assert command in said and python not in said
    with pytest.raises(ValueError, match=python):
        work()


def test_the_served_page_names_flags(tmp_path, monkeypatch):
    (status := tmp_path / "status.json").write_text(json.dumps({"notices": ["Pass tiles=1, or group=''."]}))
    flags = flags_of(main.commands["explore"], main)
    settings = {"folder": str(Path.cwd()), "arguments": {}, "status": str(status), "flags": flags}
    monkeypatch.setenv("HYPCBM_APP", json.dumps(settings))
    monkeypatch.setattr("hypcbm_nb.common.errors._COMMANDS", [])
    monkeypatch.setattr(app, "open_session", lambda: hc.widgets.Session(spots.model(), spots.images(2, seed=1)))
    assert app.page().session.notices == ["Pass --tiles 1 (of hypcbm fit), or --group ''."]
