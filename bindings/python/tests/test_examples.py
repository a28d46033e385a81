import importlib
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from devices import need_device

EXAMPLES = Path(__file__).parents[3] / "examples" / "python"


def test_softmax_regression_follows_numpys_loss_curve():
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    losses, accuracy = runpy.run_path(str(EXAMPLES / "digits.py"))["train"](100, 1.0)

    x, one_hot = digits.data / 16, np.eye(10)[digits.target]
    w, b, wanted = np.zeros((64, 10)), np.zeros(10), []
    for _ in range(100):
        p = np.exp(x @ w + b)
        p /= p.sum(1, keepdims=True)
        wanted.append(-np.log((p * one_hot).sum(1)).mean())
        w -= x.T @ (p - one_hot) / len(x)
        b -= (p - one_hot).mean(0)
    np.testing.assert_allclose(losses, wanted, rtol=1e-5)
    assert accuracy == np.mean(p.argmax(1) == digits.target) > 0.9


def test_two_ranks_match_the_unsharded_softmax():
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if mpiexec is None:
        pytest.skip("no mpiexec")
    command = [mpiexec, "-n", "2", sys.executable, EXAMPLES / "sharded_vocabulary.py"]
    open_mpi_in_a_container = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    said = subprocess.check_output(
        command, text=True, timeout=120, env=os.environ | open_mpi_in_a_container
    )
    assert said.count("of 2 matches") == 2


@pytest.fixture(params=["cpu", "cuda"])
def small_llama(request, monkeypatch):
    """The module llama_timing, and a function that makes a small model with random weights."""
    need_device(request.param)
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES)
    timing = importlib.import_module("llama_timing")
    config = timing.Config(301, layers=3, heads=4, key_heads=2, head_width=16, hidden_width=96)
    return timing, lambda dtype: timing.random_model(config, dtype, request.param)


def test_the_decoders_logits_and_greedy_tokens_are_those_of_plain_pytorch(small_llama):
    timing, make_model = small_llama
    torch = timing.torch
    kinds = (timing.Decoder, timing.PyTorchDecoder)
    ours, plain = (kind(make_model(torch.float32), timing.Sampling(), 2, 24) for kind in kinds)
    for decoder in (ours, plain):
        decoder.start([[5, 200, 17], [300]])
    for _ in range(23):
        torch.testing.assert_close(ours.step(), plain.step(), rtol=0, atol=1e-4)
    assert ours.tokens.tolist() == plain.tokens.tolist()
    assert ours.tokens[0, :3].tolist() == [5, 200, 17] and len(ours.tokens.unique()) > 10


def test_the_decoders_timing_checks_and_times_both_steps(small_llama, capsys):
    timing, make_model = small_llama
    timing.compare(make_model(timing.torch.bfloat16), batch=2, capacity=12, compiles=False)
    assert capsys.readouterr().out.count("us a step") == 2
