"""Inputs that the library cannot read where they lie, and that are copied first."""

import tracemalloc

import numpy as np
import pytest
import tadwise


def big_endian(values):
    return values.astype(values.dtype.newbyteorder(">"))


def unaligned(values):
    shifted = np.frombuffer(bytearray(b"\0" + values.tobytes()), values.dtype, offset=1)
    return shifted.reshape(values.shape)


def packed(values):
    """The first element is aligned, but the stride is not a whole number of elements."""
    records = np.zeros(values.shape, [("value", values.dtype), ("flag", "i1")])
    records["value"] = values
    return records["value"]


def unaligned_in_torch(values):
    torch = pytest.importorskip("torch")
    dtype = getattr(torch, values.dtype.name)
    shifted = torch.frombuffer(bytearray(b"\0" + values.tobytes()), dtype=dtype, offset=1)
    return shifted.reshape(values.shape)


ARRANGEMENTS = [big_endian, unaligned, packed, lambda values: packed(big_endian(values))]


@pytest.mark.parametrize("arrange", [*ARRANGEMENTS, unaligned_in_torch])
def test_every_input(reader, values, arrange):
    call, wanted = reader
    np.testing.assert_allclose(call(arrange(values), np.array).tolist(), wanted, rtol=1e-5)


@pytest.mark.parametrize("arrange", ARRANGEMENTS)
@pytest.mark.parametrize("dtype", ["i2", "u4", "i8", "f2", "f4", "f8"])
def test_every_size_and_view(arrange, dtype):
    values = np.arange(24, dtype=dtype).reshape(2, 3, 4)
    for view in (np.s_[...], np.s_[::-1, :, ::2], np.s_[1, 2, 3, ...], np.s_[:0]):
        got = tadwise.copy(arrange(values)[view].T)
        np.testing.assert_array_equal(got, values[view].T, strict=True)


@pytest.mark.parametrize("arrange", [*ARRANGEMENTS, unaligned_in_torch])
def test_counts(arrange):
    assert tadwise.repeat_tads([5, 6, 7], arrange(np.array([2, 0, 1]))).tolist() == [5, 5, 7]


def test_a_broadcast_input_is_not_expanded(values):
    wide = np.broadcast_to(big_endian(values), (1 << 20, 4))
    tracemalloc.start()
    total = tadwise.reduce_same(wide, "max", axis=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total.tolist() == values.tolist() and peak < 1 << 20


@pytest.mark.parametrize("arrange", [*ARRANGEMENTS, unaligned_in_torch])
def test_an_output_is_refused_since_a_copy_would_lose_the_write(writer, values, arrange):
    with pytest.raises(ValueError, match=r"byte order|whole number|aligned"):
        writer(values, arrange(values))


def test_weights_mapped_from_a_safetensors_file(tmp_path, values):
    """Nothing in the format aligns the data, and older files do not pad their header."""
    torch = pytest.importorskip("torch")
    safetensors = pytest.importorskip("safetensors.torch")
    header = b'{"w":{"dtype":"BF16","shape":[4],"data_offsets":[0,8]}}'
    data = torch.tensor(values).bfloat16().view(torch.int16).numpy().tobytes()
    path = tmp_path / "weights.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    mapped = np.memmap(path, bfloat16, "r", offset=8 + len(header))
    assert mapped.ctypes.data % 2 == 1
    for weights in (mapped, safetensors.load_file(path)["w"]):
        assert tadwise.copy(weights, dtype="f32").tolist() == values.tolist()
