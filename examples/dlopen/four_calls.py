"""The four calls by dlopen alone. Usage: python3 four_calls.py path/to/libtadwise.so.1"""

import ctypes as c
import sys

CPU, F32, SUM, ALL_AXES = 1, 0x12002, 0, -1
library = c.CDLL(sys.argv[1])


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.POINTER(c.c_float)),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("dtype", c.c_uint32),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


def vector(*values: float) -> Tensor:
    return Tensor((c.c_float * len(values))(*values), CPU, 0, 1, F32, (c.c_int64 * 1)(len(values)))


def call(name: str, *arguments: object) -> None:
    error = c.create_string_buffer(1024)
    passed = (c.byref(one) if isinstance(one, Tensor) else one for one in arguments)
    if getattr(library, "tadwise_" + name)(*passed, error) != 0:
        raise RuntimeError(error.value.decode())


handle, stream, expr = c.c_void_p(), c.c_void_p(), c.c_void_p()
call("handle_create", CPU, 0, c.byref(handle))
call("stream_create", handle, c.byref(stream))
call("expr_compile", b"p", None, b"p * index(0)", c.byref(expr))

row, mean = vector(0, 0, 0, 0), vector(0)
call("repeat_tads", stream, vector(1, 2), 0, None, row)
call("softmax_bias", stream, row, vector(1, 1, 0, 0), 0, 0, row)
call("element_apply", stream, expr, row, 1, row, 1)
call("reduce_same", stream, SUM, row, None, ALL_AXES, mean)
print("The mean of a fair draw from 0 to 3 is", mean.data[0])
assert mean.data[0] == 1.5

library.tadwise_expr_destroy(expr)
library.tadwise_stream_destroy(stream)
library.tadwise_handle_destroy(handle)
