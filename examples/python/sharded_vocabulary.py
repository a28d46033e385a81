"""Softmax and cross-entropy over a vocabulary that is split between MPI ranks.

Run it with: mpiexec -n 2 python sharded_vocabulary.py
"""

from typing import Any

import numpy as np
import tadwise
from mpi4py import MPI
from numpy.typing import NDArray


def sharded_softmax(
    logits: NDArray[Any], labels: NDArray[Any], first_word: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """From this rank's columns: its share of the softmax, and every row's loss."""
    own = np.empty((2, len(logits)), np.float32)
    tadwise.reduce_expr(
        "all = z; labelled = z if index(1) + first == label else 0",
        ["logsumexp", "sum"],
        z=logits,
        first=first_word,
        label=labels[:, None],
        axis=1,
        out={"all": own[0], "labelled": own[1]},
    )
    partials = np.empty((MPI.COMM_WORLD.size, *own.shape), np.float32)
    MPI.COMM_WORLD.Allgather(own, partials)
    total = tadwise.reduce_expr("partial", "logsumexp", partial=partials[:, 0], axis=0)
    share = tadwise.element_apply("exp(z - total)", z=logits, total=total[:, None])
    return share, total - tadwise.reduce_same(partials[:, 1], "sum", axis=0)


def main() -> None:
    rows, width = 8, 25_000
    rank, ranks = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (rows, width * ranks)).astype(np.float32)
    labels = random.integers(0, width * ranks, rows)
    logits[:4, width:], labels[:4] = -np.inf, labels[:4] % width  # all but one shard fully masked

    columns = slice(rank * width, (rank + 1) * width)
    share, loss = sharded_softmax(logits[:, columns], labels, columns.start)

    exact = np.exp(logits.astype(np.float64))
    exact /= exact.sum(1, keepdims=True)
    np.testing.assert_allclose(share, exact[:, columns], rtol=2e-5)
    np.testing.assert_allclose(loss, -np.log(exact[range(rows), labels]), rtol=1e-5)
    print(f"rank {rank} of {ranks} matches the unsharded result")


if __name__ == "__main__":
    main()
