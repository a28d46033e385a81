"""Machines that few have, on the emulated driver: two GPUs, and a driver for CUDA 12.

TADWISE_TEST_BUILD names the folder where `./dev test core` has left that driver and NVRTC 12.1.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tadwise

BUILD = Path(os.environ.get("TADWISE_TEST_BUILD", "/nonexistent"))
EMULATOR = BUILD / "all/tests/emulator"
WHEEL = BUILD / "nvrtc-12.1"
pytestmark = pytest.mark.skipif(not (EMULATOR / "libcuda.so.1").exists(), reason="no emulator")


def run(program, **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": str(EMULATOR), **variables}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("stream", "device"),
    [
        ("second.native", "cuda:1"),
        ("first.native", "cuda:0"),
        ("second", "cuda:1"),
        ("Foreign(__cuda_stream__=second.__cuda_stream__)", "cuda:1"),
        ("Foreign(ptr=second.native, device_id=-1)", "cuda:1"),
        ("Foreign(cuda_stream=0, device_index=1)", "cuda:1"),
        ("0", "cuda:0"),
    ],
)
def test_a_stream_chooses_its_own_gpu(stream, device):
    """Empty results need no kernel, which the emulator would be slow to compile."""
    program = f"""
from types import SimpleNamespace as Foreign
import tadwise
first, second = tadwise.Stream("cuda:0"), tadwise.Stream("cuda:1")
stream = {stream}
first.wait(stream)
print(tadwise.Stream.wrap(stream).handle.device)
print(tadwise.empty(4, stream=stream).device)
print(tadwise.empty(4, device="cuda", stream=stream).device)
print(tadwise.element_apply("1", shape=0, stream=stream).device)
"""
    nvrtc = str(EMULATOR / "libemulated_nvrtc.so")
    assert run(program, EMULATOR_DEVICES="2", TADWISE_NVRTC=nvrtc).split() == [device] * 4


@pytest.mark.skipif(not WHEEL.exists(), reason="no wheel of NVRTC 12")
@pytest.mark.parametrize("is_beside_the_package", [True, False])
def test_the_wheel_of_the_cuda12_extra_is_found(tmp_path, is_beside_the_package):
    (tmp_path / "nvidia").symlink_to(WHEEL / "nvidia")
    if is_beside_the_package:
        shutil.copytree(Path(tadwise.__file__).parent, tmp_path / "tadwise")
    program = "import tadwise; tadwise.Handle('cuda'); print(open('/proc/self/maps').read())"
    loaded = run(program, EMULATOR_VERSION="12040", TADWISE_NVRTC="", PYTHONPATH=str(tmp_path))
    if "libnvrtc.so.12" in loaded and "cuda_nvrtc/lib" not in loaded:
        pytest.skip("a CUDA 12 Toolkit comes first")
    for library in ("libnvrtc.so.12", "libnvrtc-builtins.so.12.1"):
        assert f"{WHEEL.resolve()}/nvidia/cuda_nvrtc/lib/{library}" in loaded
