"""Finds NVIDIA's NVRTC wheels anywhere on sys.path, for when the library has found no NVRTC."""

import contextlib
import ctypes
import functools
import sys
from pathlib import Path


@functools.cache
def _load(folder: Path) -> None:
    for library in folder.glob("libnvrtc*.so.*"):
        if ".alt." not in library.name:
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(library))


def load_if_missed(error: Exception) -> bool:
    """Loads the wheels' libraries if `error` is about NVRTC, and says whether there were any.

    The library's next search then finds them by name. CUDA 12's wheel has the folder `cuda_nvrtc`,
    and CUDA 13's has `cu13`.
    """
    if "NVRTC" not in str(error):
        return False
    found = [
        path for entry in sys.path for path in Path(entry).glob("nvidia/cu*/lib/libnvrtc.so.*")
    ]
    for path in found:
        _load(path.parent.absolute())
    return bool(found)
