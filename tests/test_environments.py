"""Forks, plain processors, faulty accelerators and a hub that cannot be reached."""

import http.server
import os
import socket
import subprocess
import sys
import threading
import time

import huggingface_hub.constants
import pytest
import torch
from pretend_gpu import pretend_gpu

import hypcbm_nb as hc
from hypcbm_nb.common import devices

PRODUCT = """
from hypcbm_nb.backbones.int8 import Int8Linear
weight, rows = torch.randn(256, 256), torch.randn(256, 256)
def is_right(_=None):
    return bool(torch.cosine_similarity(Int8Linear(weight, None)(rows), rows @ weight.T).min() > 0.99)
"""


def printed(script, **variables):
    command, environment = [sys.executable, "-c", f"import sys, torch\n{script}"], os.environ | variables
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_pool_computes_after_its_parent_has():
    script = """
import multiprocessing
from sklearn.cluster import KMeans
def work(_):
    return is_right() and len(set(KMeans(2, n_init=1).fit_predict(rows.repeat(4, 1).numpy()))) == 2
work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map_async(work, [0]).get(90), torch.get_num_threads())
"""
    assert printed(PRODUCT + script, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2") == ["True", "2"]


def test_numba_told_to_compile_for_a_generic_processor():
    script = f"torch.cpu._is_vnni_supported = lambda: False{PRODUCT}print(is_right())"
    assert printed(script, NUMBA_CPU_NAME="generic") == ["True"]


def test_on_macos_numba_keeps_away_from_openmp():
    script = """
import numba
real, sys.platform = sys.platform, "darwin"
import hypcbm_nb.common.compiled
sys.platform = real
"""
    assert printed(f"{script}{PRODUCT}print(is_right(), numba.threading_layer())") == ["True", "workqueue"]


@pytest.mark.parametrize("fault", [lambda x: x.flip(1), lambda x: x * torch.nan, lambda x: x.view(-7)])
def test_an_accelerator_that_computes_wrongly_gives_way_to_the_cpu(fault, monkeypatch, request):
    gelu, forget = torch.nn.functional.gelu, devices._agrees_with_cpu.cache_clear
    request.addfinalizer(forget)
    with pretend_gpu():
        assert devices.pick_device().type == "cuda"
        forget()
        monkeypatch.setattr(torch.nn.functional, "gelu", lambda x: fault(gelu(x)) if x.is_cuda else gelu(x))
        with pytest.warns(hc.HypCBMWarning, match="Using the CPU, because cuda failed"):
            assert devices.pick_device().type == devices.pick_device("cuda").type == "cpu"


@pytest.fixture
def point_hub_at(monkeypatch, tmp_path):
    def point(port):
        constants, url = huggingface_hub.constants, f"http://127.0.0.1:{port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        changes = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path)}
        for name, value in (changes | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
            monkeypatch.setattr(constants, name, value)

    return point


USES = [hc.load_backbone, lambda name: hc.LocalLanguageModel(name)("Hello"), hc.SentenceEncoder]


@pytest.mark.parametrize("use", USES)
def test_with_no_network_it_fails_without_waiting(use, point_hub_at, monkeypatch, caplog):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_hub_at(closed.getsockname()[1])
        with pytest.raises(hc.DownloadError, match=r"Cannot download 'toy/model'.*connection"):
            use("toy/model")
    assert not pauses and not caplog.text


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(("code", "advice"), [("GatedRepo", "gated. Accept its terms"), ("RepoNotFound", "private")])
def test_a_gated_or_private_model_says_how_to_get_access(use, code, advice, point_hub_at):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_hub_at(server.server_port)
        with pytest.raises(hc.DownloadError, match=f"{advice}.*hf auth login"):
            use("toy/model")
        server.shutdown()
