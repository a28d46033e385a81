"""Living in a Python process: imports, exits, pickles and introspection."""

import ast
import importlib.util
import inspect
import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tadwise

FUNCTIONS = [name for name in tadwise.__all__ if name.islower() and name != "__version__"]


def run(program, needs=()):
    for module in needs:
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"no {module}")
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("modules", [("tadwise", "torch", "jax"), ("jax", "torch", "tadwise")])
def test_imports_work_in_any_order(modules):
    """Exceptions must also cross each library's own C++ runtime."""
    program = f"""
import {", ".join(modules)}, pytest
pytest.raises(ValueError, tadwise.reduce_same, torch.ones(1), "total")
pytest.raises(RuntimeError, torch.add, torch.ones(2), torch.ones(3))
"""
    run(program, needs=modules)


def test_the_extension_needs_no_shared_cpp_runtime():
    binary = Path(tadwise._core.__file__).read_bytes()
    assert b"libc.so.6" in binary and b"libstdc++.so" not in binary


DAEMONS = """
import threading, time, numpy as np, tadwise
{setup}
def work(started):
    while True:
        {call}
        started.set()
for _ in range(3):
    started = threading.Event()
    threading.Thread(target=work, args=[started], daemon=True).start()
    started.wait()
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
import sys, types
sys.modules["slow"] = types.ModuleType("slow")
sys.modules["slow"].exit = SlowExit()
"""
SLOW_EXPORT = """
class Slow:
    __dlpack_device__ = np.ones(1).__dlpack_device__
    def __dlpack__(self, **options):
        time.sleep(0.05)
        return np.ones(4).__dlpack__()
"""


@pytest.mark.parametrize(
    ("setup", "call", "needs"),
    [
        ("x = np.ones(1 << 20)", "tadwise.softmax_bias(x)", ()),
        ("", "tadwise.element_apply('x + 1', x=[1.0, 2.0])", ()),
        (SLOW_EXPORT, "tadwise.copy(Slow())", ()),
        ("import torch; x = torch.ones(9)", "tadwise.softmax_bias(x, x)", ["torch"]),
    ],
    ids=["large", "small", "in Python code", "torch"],
)
def test_daemon_threads_may_be_in_a_call_at_exit(setup, call, needs):
    run(DAEMONS.format(setup=setup, call=call), needs)


@pytest.mark.skipif(tadwise.device_count("cuda") == 0, reason="no GPU")
def test_daemon_threads_may_be_using_the_gpu_at_exit():
    """Each call has a new kernel to compile."""
    call = "tadwise.element_apply(f'x + {time.time() % 1}', x=x).numpy()"
    setup = (
        "x = tadwise.empty(99, device='cuda'); tadwise.default_handle('cuda').set('cache_dir', '')"
    )
    run(DAEMONS.format(setup=setup, call=call))


def test_a_deep_text_with_python_integers_needs_little_stack():
    program = """
import threading, tadwise
threading.stack_size(256 << 10)
text = "x * (n * n) + " + "(" * 190 + "x" + ")" * 190
work = lambda: print(tadwise.element_apply(text, x=[1.0], n=50000).item())
thread = threading.Thread(target=work)
thread.start()
thread.join()
print(threading.stack_size())
"""
    assert run(program).split() == ["2500000001.0", str(256 << 10)]


def test_an_exit_function_may_still_use_a_thread():
    program = """
import atexit, threading
go = threading.Event()
atexit.register(lambda: (go.set(), thread.join()))
import tadwise
thread = threading.Thread(target=lambda: go.wait() and print(tadwise.copy(5)), daemon=True)
thread.start()
"""
    assert run(program) == "5\n"


def test_functions_are_pickled_by_name():
    for function in [*(getattr(tadwise, name) for name in FUNCTIONS), tadwise.Stream.wrap]:
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_pool_of_processes_maps_a_function():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.map(tadwise.softmax_bias, [np.zeros(2), np.zeros(4)])
    assert [result.tolist() for result in results] == [[0.5] * 2, [0.25] * 4]


def test_dask_maps_a_function():
    dask_array = pytest.importorskip("dask.array")
    result = dask_array.zeros((4, 2), chunks=(2, 2)).map_blocks(tadwise.softmax_bias, axis=1)
    assert pickle.loads(pickle.dumps(result)).compute().tolist() == [[0.5, 0.5]] * 4


def test_an_expression_pickled_by_version_1_0_loads():
    step = pickle.loads(
        b"\x80\x05\x95]\x00\x00\x00\x00\x00\x00\x00\x8c\rtadwise._core\x94\x8c\nExpression\x94\x93"
        b"\x94\x8c\x1cm = 0.5 * m + g; w -= lr * m\x94(\x8c\x01w\x94\x8c\x01m\x94\x8c\x01g\x94\x8c"
        b"\x02lr\x94t\x94h\x04h\x05\x86\x94\x87\x94R\x94."
    )
    assert step(w=1.0, m=2.0, g=3.0, lr=0.5) == (-1, 4)


def _signature_in_stub(definition):
    """Python's own reading of the definition, without its annotations."""
    for argument in ast.walk(definition):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return inspect.signature(eval(f"lambda {ast.unparse(definition.args)}: None"))


def test_signatures_are_those_of_the_stub():
    stub = ast.parse(Path(tadwise.__file__).with_name("_core.pyi").read_text())
    definitions = {node.name: node for node in stub.body if isinstance(node, ast.FunctionDef)}
    for name in FUNCTIONS:
        assert inspect.signature(getattr(tadwise, name)) == _signature_in_stub(definitions[name])


@pytest.mark.skipif(sys.version_info < (3, 11), reason="`inspect` stops at a built-in __new__")
def test_classes_have_signatures():
    assert str(inspect.signature(tadwise.Expression)) == "(body, inputs=(), outputs=None)"


def test_methods_have_signatures():
    assert str(inspect.signature(tadwise.Handle().set)) == "(key, value)"
    assert str(inspect.signature(tadwise.Stream.wrap)) == "(native, device='cuda')"
    assert "stream" in inspect.signature(tadwise.Expression("1")).parameters


def test_a_function_kept_in_a_class_does_not_bind():
    class Layer:
        activation = tadwise.softmax_bias

    assert Layer().activation([0.0, 0.0]).tolist() == [0.5, 0.5]
