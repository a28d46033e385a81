"""Softmax regression on scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak)."""

from typing import Any

import numpy as np
import tadwise
from numpy.typing import NDArray
from sklearn.datasets import load_digits


def train(steps: int = 200, rate: float = 1.0) -> tuple[list[float], float]:
    """Returns the loss before each step, and the last step's accuracy."""
    digits = load_digits()
    x: NDArray[Any] = (digits.data / 16).astype(np.float32)
    label = digits.target[:, None]
    w, b = np.zeros((64, 10), np.float32), np.zeros(10, np.float32)
    losses = []
    for _ in range(steps):
        z = x @ w
        p, lse = tadwise.softmax_expr("z + b", z=z, b=b, logsumexp=True, keepdims=True)
        loss = "lse - (z + b) if index(1) == label else 0"
        losses.append(
            float(tadwise.reduce_expr(loss, "sum", z=z, b=b, lse=lse, label=label)) / len(x)
        )
        dz = tadwise.element_apply("(p - (index(1) == label)) / n", p=p, label=label, n=len(x))
        for weights, gradient in ((w, x.T @ dz), (b, tadwise.reduce_same(dz, "sum", axis=0))):
            tadwise.element_apply("w - rate * g", w=weights, g=gradient, rate=rate, out=weights)
    guess = tadwise.reduce_expr("p", "argmax", p=p, axis=1)
    return losses, float(np.mean(guess == digits.target))


if __name__ == "__main__":
    curve, accuracy = train()
    print(f"loss {curve[0]:.3f} -> {curve[-1]:.3f}, accuracy {accuracy:.1%}")
