import os
import pickle
import subprocess
import sys

import pytest
import sharded_ranks
import torch
from sharded_ranks import CASES, X, Y

import hypcbm_nb as hc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("ranks"), {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    # Shorter than the group's timeout, so a rank that hangs fails the test.
    subprocess.run([sys.executable, sharded_ranks.__file__, folder], env=os.environ | environment, timeout=500)
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(3)]


@pytest.mark.parametrize("name", CASES)
def test_all_ranks_get_the_head_of_one_process(name, ranks):
    matrix, _, options = CASES[name]
    for head, *others in zip(*(results[name] for results in ranks), strict=True):
        assert all(torch.equal(head.weight, other.weight) and torch.equal(head.bias, other.bias) for other in others)
        alone = hc.fit_head(matrix, Y, head.lam, tol=1e-4, **options)
        assert head.converged and head.objective == pytest.approx(alone.objective, rel=1e-4)
        assert torch.allclose(head.weight, alone.weight, atol=0.05) and head.weight[:, 0].any()
    for ours, alone in zip(ranks[0][name], hc.fit_path(matrix, Y, (2, 5), **options).values(), strict=False):
        assert ours.budget == pytest.approx(alone.budget, abs=0.2)


def test_all_ranks_prune_as_well_as_one_process(ranks):
    (head, *others), alone = (
        (results["pruned"] for results in ranks),
        hc.fit_path(sharded_ranks.X, Y, [3], prune=True)[3],
    )
    assert all(torch.equal(head.weight, other.weight) for other in others)
    assert head.converged and head.budget == 3 and head.objective == pytest.approx(alone.objective, rel=0.02)


@pytest.mark.parametrize("message", ["NaN", "one width", "a row for each class"])
def test_a_fault_on_one_rank_is_raised_on_all(message, ranks):
    assert all(isinstance(results[message], ValueError) and message in str(results[message]) for results in ranks)


def test_a_group_may_leave_ranks_out(ranks):
    expected = hc.fit_head(X[100:], Y[100:], 1e-2).objective
    assert [results["pair"].objective for results in ranks[1:]] == pytest.approx([expected] * 2, rel=1e-5)
    assert "must hold this rank" in str(ranks[0]["pair"])


def test_a_dead_rank_is_an_error_on_the_others(ranks):
    assert [type(results.get("dead")) for results in ranks] == [ConnectionError, ConnectionError, type(None)]
