"""An array that has a layout but no memory.

A call on such arrays does no work. It returns its results as more of them, which tells
torch.compile what to allocate by the very rules that an ordinary call follows.
"""

import dataclasses


@dataclasses.dataclass(eq=False)
class Described:
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None is row-major
    dtype: str
