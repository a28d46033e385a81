"""Arrays of each library on each device, for the tests that must pass on all of them.

TADWISE_TEST_DEVICE=cpu or cuda leaves out the other device.
"""

import os

import numpy as np
import pytest
import tadwise


def need_device(device):
    if os.environ.get("TADWISE_TEST_DEVICE", device) != device:
        pytest.skip("TADWISE_TEST_DEVICE names another device")
    if tadwise.device_count(device) == 0:
        pytest.skip("no GPU")


class Arrays:
    """Makes and reads the arrays of one library on one device."""

    def __init__(self, library, device):
        need_device(device)
        self.device = device
        self._torch = pytest.importorskip("torch") if library == "torch" else None

    def put(self, values, dtype=None):
        values = np.array(values, dtype)
        if self._torch is not None:
            return self._torch.from_numpy(values).to(self.device)
        if self.device == "cpu":
            return values
        return tadwise.copy(values, out=tadwise.empty(values.shape, values.dtype, device="cuda"))

    def get(self, array):
        """It also checks that `array` is of this library."""
        assert type(array) is type(self.put([0]))
        if self._torch is not None:
            return array.cpu().numpy()
        return array if self.device == "cpu" else array.numpy()

    def expect(self, array, wanted, dtype=None):
        got = self.get(array)
        assert got.shape == np.shape(wanted) and got.dtype == (dtype or got.dtype)
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)

    def expect_report(self, call, words):
        """The CPU reports a bad index from the call, and a GPU from the next synchronize."""
        with pytest.raises(ValueError, match=words):
            call()
            assert self.device == "cuda"
            tadwise.current_stream(self.put([0])).synchronize()
