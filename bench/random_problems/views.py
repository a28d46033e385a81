"""Random shapes, and the layouts in which programs really hold their tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import torch

Shape = tuple[int, ...]

# The sizes of models, and those of images, classes and vocabularies.
_ROUND_EXTENTS = [2**power * factor for power in range(1, 13) for factor in (1, 1, 3, 7)]
_ODD_EXTENTS = [3, 3, 5, 7, 9, 11, 17, 27, 37, 49, 81, 99, 197, 227, 513, 999, 2047, 5003, 50257]


def draw_shape(random: Random) -> Shape:
    rank = random.choice([1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5])
    return tuple(random.choice(random.choice([_ROUND_EXTENTS, _ODD_EXTENTS])) for _ in range(rank))


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def draw_broadcast(random: Random, shape: Shape) -> Shape:
    """The shape of a bias, of a scale for each row, or of any other operand that broadcasts."""
    some = tuple(random.choice([1, extent]) for extent in shape)
    return random.choice([shape[-1:], (*shape[:-1], 1), some])


@dataclass(frozen=True)
class View:
    """A tensor's dtype and layout, without its memory. Strides and the offset are in elements."""

    dtype: torch.dtype
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def dense(cls, dtype: torch.dtype, shape: Shape, order: Sequence[int] = ()) -> "View":
        """`order` lists the axes from the slowest to the fastest."""
        strides = [0] * len(shape)
        stride = 1
        for axis in reversed(order or range(len(shape))):
            strides[axis] = stride
            stride *= shape[axis]
        return cls(dtype, shape, tuple(strides))

    def sliced(self, axis: int, start: int, extent: int, step: int = 1) -> "View":
        return replace(
            self,
            shape=with_extent(self.shape, axis, extent),
            strides=with_extent(self.strides, axis, self.strides[axis] * step),
            offset=self.offset + start * self.strides[axis],
        )

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype.itemsize)

    @property
    def is_sparse(self) -> bool:
        """Whether it skips elements along its fastest axis, so that its gaps must be moved too."""
        return min(self.strides, default=1) > 1

    def allocate(self, device: str) -> torch.Tensor:
        """A tensor of random values, which are positive and of like size."""
        span = sum(
            (extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)
        )
        memory = torch.empty(self.offset + span + 1, dtype=self.dtype, device=device)
        if self.dtype.is_floating_point:
            memory.uniform_(0.25, 2)
        else:
            memory.random_(0, 2 if self.dtype == torch.bool else 120)
        return memory.as_strided(self.shape, self.strides, self.offset)

    def __str__(self) -> str:
        text = f"{str(self.dtype).removeprefix('torch.')}{list(self.shape)}"
        if self != View.dense(self.dtype, self.shape):
            text += f"{self.strides}+{self.offset}"
        return text.replace(" ", "")


def draw_view(random: Random, dtype: torch.dtype, shape: Shape, odd_share: float) -> View:
    """A dense tensor; or, in `odd_share` of the draws, a permuted one or a slice."""
    axes = list(range(len(shape)))
    if not axes or random.random() >= odd_share:
        return View.dense(dtype, shape)
    axis = random.choice(axes)
    extent = shape[axis]

    def larger(its_extent: int) -> View:
        return View.dense(dtype, with_extent(shape, axis, its_extent))

    views = {
        "transposed": View.dense(dtype, shape, axes[:-2] + axes[:-3:-1]),
        "channels last": View.dense(dtype, shape, axes[:1] + axes[2:] + axes[1:2]),
        "any order": View.dense(dtype, shape, random.sample(axes, len(axes))),
        "without a border": larger(extent + 2).sliced(axis, 1, extent),
        "the second half": larger(2 * extent).sliced(axis, extent, extent),
        "every other index": larger(2 * extent).sliced(axis, 0, extent, step=2),
    }
    return random.choice(list(views.values()))
