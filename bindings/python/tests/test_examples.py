import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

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
