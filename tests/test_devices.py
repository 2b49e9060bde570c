"""`hypcbm check-device`, on a pretend GPU. CUDA itself has not run."""

from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner
from pretend_gpu import GPU, LassosOnTheHost, pretend_gpu

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.device_check import paths, report, timings
from hypcbm_nb.lifts.lift import Lift
from hypcbm_nb.sparse import local_model


@pytest.fixture(scope="module")
def shared_bench():
    with report.workshop() as folder:
        yield paths.Bench(folder, GPU)


@pytest.fixture
def bench(shared_bench, monkeypatch):
    monkeypatch.setattr(local_model, "BatchedLassos", LassosOnTheHost)
    monkeypatch.setattr(Lift, "recipe", replace(Lift.recipe, steps=20))
    with pretend_gpu():
        yield shared_bench


@pytest.mark.parametrize(
    "mistake",
    [
        "gpu + cpu",
        "gpu[:, None] @ cpu[None]",
        "torch.cat([gpu[:1], cpu])",
        "cpu[gpu.long()]",
        "gpu[cpu.long()] = cpu",
        "gpu.index_add(0, cpu.long(), gpu)",
        "gpu.sum().cpu().add_(gpu.sum())",
        "gpu.new_tensor([1, 2]).numpy()",
        "torch.zeros_like(gpu) - torch.eye(2)",
        "torch.nn.Linear(2, 2).to('cuda')(cpu)",
        "torch.rand(2, device='cuda', generator=torch.Generator())",
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_does(mistake):
    with pretend_gpu():
        cpu = torch.ones(2)
        gpu = cpu.to(GPU)
        assert (gpu[cpu.long()] * cpu[0]).device == GPU and cpu.is_cpu and gpu.cpu().numpy().sum() == 2
        with pytest.raises((RuntimeError, TypeError), match=r"cuda|device"):
            exec(mistake)


@pytest.mark.parametrize("name", paths.CHECKS)
def test_every_tensor_is_on_its_device(bench, name):
    check = paths.CHECKS[name]
    result = check.run(bench)
    if check.trains:
        assert result.bottleneck_.head.weight.is_cuda and result.transform(bench.test).any()
    assert (bench.error_of(result) if check.trains else result) <= check.limit


def test_a_gpus_own_lassos_and_the_timed_intervention():
    X = torch.randn(50, 4, generator=torch.Generator().manual_seed(0))
    exact = hc.fit_head(X.double(), X[:, 0] > 0, 0.3)
    with pretend_gpu():
        head = hc.fit_head(X, X[:, 0] > 0, 0.3, tol=0.05, device=GPU)
        assert head.weight.is_cuda and head.weight.any() and head.objective == pytest.approx(exact.objective, rel=1e-3)
        assert timings.time_intervention(GPU, concepts=30, repeats=1) > 0


def test_a_tensor_left_on_the_cpu_fails_the_command_and_the_other_checks_still_run(bench, monkeypatch):
    monkeypatch.setattr(report.run_checks, "__defaults__", (["ZeroShot", "regions"],))

    def run():
        return CliRunner().invoke(main, ["check-device", "--no-timings"])

    assert (good := run()).exit_code == 0 and "from the CPU's training" in good.output
    phrases = hc.Backbone.phrases
    monkeypatch.setattr(hc.Backbone, "phrases", lambda self, texts: phrases(self, texts).cpu())
    assert (bad := run()).exit_code == 1 and "1 checks failed" in bad.output
    assert "same device" in bad.output.splitlines()[1] and bad.output.splitlines()[2].split()[:2] == ["regions", "ok"]


def test_a_device_that_computes_wrongly_fails(bench, monkeypatch):
    matmul = torch.Tensor.__matmul__
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: matmul(a, b) * (1.01 if a.is_cuda else 1))
    outcomes = list(report.run_checks(bench, ["cone activation", "regions", "interventions"]))
    assert [(outcome.passed, outcome.failure) for outcome in outcomes] == [(False, None)] * 3
