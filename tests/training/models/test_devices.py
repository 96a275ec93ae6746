import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import idum
from benchmarks import gpu
from idum.scoring.runtime import CUDA, load_runtime
from idum.scoring.scorer import GPU_FROM_ROWS
from idum_training import train
from idum_training.models.fit import fit
from tests.support.logs import experiment, shop_users

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ORT_GPU = torch.cuda.is_available() and CUDA in load_runtime().get_available_providers()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_with_no_gpu_is_an_error(tmp_path, store):
    with pytest.raises(idum.IdumError, match="no working GPU"):
        train(experiment(), treatment="t", outcome="y", store=tmp_path, device="cuda")
    with pytest.raises(idum.IdumError, match="no working GPU"):
        idum.load(store, device="cuda")


def test_a_step_reads_no_value_back_from_the_device():
    """Tensors on the meta device have no values, so any such read raises."""
    learner, data = gpu.problem(512, "meta")
    for step in (0, 1, 800):
        learner.to("meta").loss(data, step).backward()
    assert all(parameter.grad is not None for parameter in learner.parameters())


def test_the_fit_loop_and_its_benchmark_need_only_torch_and_numpy():
    absent = ["polars", "pydantic", "scipy", "lightgbm", "onnxruntime", "msgspec", "psutil"]
    script = f"import sys, runpy; sys.modules.update(dict.fromkeys({absent}))\n"
    script += "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    command = [sys.executable, "-c", script, "--rows=2000", "--rounds=1", "--cpu-only"]
    said = subprocess.check_output(command, cwd=gpu.ROOT, text=True)
    assert "| A DataLoader loop | cpu |" in said


@needs_gpu
@pytest.mark.parametrize("name", ["idum", "idum-paper", "dgbr"])
def test_a_model_trained_on_a_gpu_scores_on_the_cpu(tmp_path, name):
    trained = train(experiment(4_000), treatment="t", outcome="y", model=name, store=tmp_path)
    assert trained.manifest.settings["device"] == "cuda"
    assert trained.score(experiment(seed=1))["uplift_1"].mean() == pytest.approx(0.15, abs=0.04)


@needs_gpu
def test_the_fit_loop_waits_for_the_gpu_each_round_and_not_each_step():
    learner, data = gpu.problem(100_000, "cuda")
    learner.to("cuda").settings = replace(learner.settings, rounds=2)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchroniz") as waits:
            fit(learner, data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) < 40  # Of 240 steps.


@pytest.mark.skipif(not ORT_GPU, reason="needs a GPU and the gpu extra")
def test_scores_on_a_gpu_equal_the_cpus(store):
    users = shop_users(20 * GPU_FROM_ROWS)
    on_gpu, on_cpu = (idum.load(store, device=d).score(users).drop("ood") for d in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0, atol=1e-5)
    assert not on_gpu.equals(on_cpu)  # Other arithmetic leaves other last digits.
