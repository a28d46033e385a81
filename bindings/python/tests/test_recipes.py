"""Runs the code in docs/python-recipes.md, as it stands there."""

import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from devices import need_device

ROOT = Path(__file__).parents[3]
RANDOM = np.random.default_rng(0)


def run_blocks(page, with_torch=False):
    module = types.ModuleType("recipes")
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if with_torch or "import torch" not in block:
            exec(compile(block, page, "exec"), vars(module))
    return module


@pytest.fixture(scope="module")
def recipes():
    return run_blocks("docs/python-recipes.md")


def expect(got, wanted, dtype=np.float32):
    assert got.dtype == dtype and got.shape == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_skipping_nan(recipes, axis):
    x = np.where(RANDOM.random((30, 40)) < 0.2, np.nan, normal(30, 40) + 100)
    x[3] = np.nan
    x[4, 1:] = np.nan
    wide = x.astype(np.float64)
    expect(recipes.nansum(x, axis), np.nansum(wide, axis))
    expect(recipes.nanmax(x, axis), np.nan_to_num(np.nanmax(wide, axis), nan=-np.inf))
    for ddof in (0, 1):
        mean, deviation = recipes.nanmean_and_nanstd(x, axis, ddof)
        expect(mean, np.nanmean(wide, axis, keepdims=True))
        expect(deviation, np.nanstd(wide, axis, ddof=ddof, keepdims=True))


def test_z_scores(recipes):
    x = normal(5, 7)
    wide = x.astype(np.float64)
    expect(recipes.z_scores(x, 0), (wide - wide.mean(0)) / wide.std(0, ddof=1))


def test_stencils(recipes):
    u = normal(20, 30)
    wide = u.astype(np.float64)
    expect(recipes.laplacian(u), np.diff(wide, 2, 0)[:, 1:-1] + np.diff(wide, 2, 1)[1:-1])
    expect(recipes.moving_mean(u[0], 5), np.convolve(wide[0], np.full(5, 0.2), "valid"))


def test_groups(recipes):
    x, labels = normal(200, 3), RANDOM.integers(-1, 6, 200)
    sums = [x[labels == group].sum(0, np.float64) for group in range(6)]
    expect(recipes.group_sums(x, labels, 6), sums)
    labels.sort()
    means = [x[labels == group].mean(0, np.float64) for group in range(6)]
    expect(recipes.sorted_group_means(x, labels, 6), means)


def test_dask_over_processes(recipes, monkeypatch):
    dask_array = pytest.importorskip("dask.array")
    monkeypatch.setenv("TADWISE_NUM_THREADS", "1")
    x = normal(40, 16)
    wide = x.astype(np.float64)
    got = recipes.standardise_rows(dask_array.from_array(x, chunks=(10, 4)))
    expect(got, (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_autograd_function_passes_gradcheck(device, is_compiled, monkeypatch):
    torch = pytest.importorskip("torch")
    need_device(device)
    recipes = run_blocks("docs/python-recipes.md", with_torch=True)
    monkeypatch.setitem(sys.modules, "recipes", recipes)

    def norm(x, w):
        return recipes.RmsNorm.apply(x, w)

    x = torch.tensor(RANDOM.normal(size=(3, 5)), device=device, requires_grad=True)
    w = torch.tensor(RANDOM.normal(size=5), device=device, requires_grad=True)
    checked = torch.compile(norm, fullgraph=True, backend="aot_eager") if is_compiled else norm
    torch.testing.assert_close(checked(x, w), torch.nn.functional.rms_norm(x, (5,), w, 1e-6))
    assert torch.autograd.gradcheck(checked, (x, w))
    if not is_compiled:
        with pytest.raises(ValueError, match="requires gradients"):
            torch.autograd.grad(norm(x, w).sum(), x, create_graph=True)
