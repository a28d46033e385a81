"""A whole training step, with only the matrix products done by PyTorch, against PyTorch's own."""

import numpy as np
import pytest
import tadwise
from devices import need_device
from philox import uniform

torch = pytest.importorskip("torch")
TOKENS, VOCABULARY, WIDTH, IGNORED = 96, 211, 48, -100
DROPOUT, MAX_NORM, LR, BETAS, EPSILON, DECAY = 0.25, 0.5, 0.01, (0.9, 0.99), 1e-6, 0.1

FORWARD = """
    x = gather(table, ids, axis=0)
    rs = rsqrt(var(x) + 1e-5)
    normal_x = (x - mean(x)) * rs
    h = (normal_x * gain + bias) / (1 - p) if uniform(seed) >= p else 0
"""
LOSS = f"""
    counts = labels != {IGNORED}
    n = sum(counts, axis=0)
    loss = sum(logsumexp(z) - gather(z, labels, fill=0) if counts else 0, axis=0) / n
    dz = (softmax(z) - (index(1) == labels)) / n if counts else 0
"""
BACKWARD = """
    dy = dh / (1 - p) if uniform(seed) >= p else 0
    g = dy * gain
    dx = rs * (g - mean(g) - normal_x * mean(g * normal_x))
    dgain = sum(dy * normal_x, axis=0)
    dbias = sum(dy, axis=0)
"""
ADAMW = """
    clipped = g * clip
    m = beta1 * m + (1 - beta1) * clipped
    v = beta2 * v + (1 - beta2) * clipped ** 2
    w -= lr * (decay * w + m / (1 - beta1 ** step) / (sqrt(v / (1 - beta2 ** step)) + epsilon))
"""


def our_step(weights, moments, ids, labels, step):
    """Updates the weights and the moments, and gives the loss and the gradients."""
    table, gain, bias, head = weights
    ids, labels, dropout = ids[:, None], labels[:, None], {"p": DROPOUT, "seed": step}
    h, normal_x, rs = tadwise.apply(
        FORWARD, table=table, ids=ids, gain=gain, bias=bias, **dropout, outputs="h, normal_x, rs"
    )
    loss, dz = tadwise.apply(LOSS, z=h @ head.T, labels=labels, outputs="loss, dz")
    outputs = {"dx": None, "dgain": torch.empty_like(gain), "dbias": torch.empty_like(bias)}
    dx, dgain, dbias = tadwise.apply(
        BACKWARD, dh=dz @ head, gain=gain, normal_x=normal_x, rs=rs, **dropout, out=outputs
    )
    dtable = tadwise.apply("0", out=torch.empty_like(table))
    tadwise.scatter(dx, ids, out=dtable, axis=0, op="sum")
    gradients = [dtable, dgain, dbias, dz.T @ h]

    norms = table.new_empty(len(weights))
    tadwise.apply_each("norm(g)", g=gradients, axis=None, out=list(norms))
    clip = tadwise.apply("min(1, most / (norm(norms) + 1e-6))", norms=norms, most=MAX_NORM)
    state = {"w": weights, "m": moments[0], "v": moments[1]}
    options = {"lr": LR, "beta1": BETAS[0], "beta2": BETAS[1], "epsilon": EPSILON, "decay": DECAY}
    tadwise.apply_each(ADAMW, **state, g=gradients, clip=clip, step=step, **options, out=state)
    assert clip.item() < 1
    return loss.reshape(()), gradients


def pytorchs_step(weights, optimizer, ids, labels, step):
    functional = torch.nn.functional
    table, gain, bias, head = weights
    is_kept = uniform(step, np.arange(TOKENS * WIDTH).reshape(TOKENS, WIDTH)) >= DROPOUT
    h = functional.layer_norm(functional.embedding(ids, table), [WIDTH], gain, bias)
    h = h * torch.from_numpy(is_kept).to(h.device) / (1 - DROPOUT)
    loss = functional.cross_entropy(h @ head.T, labels, ignore_index=IGNORED)
    optimizer.zero_grad()
    loss.backward()
    gradients = [weight.grad.clone() for weight in weights]
    torch.nn.utils.clip_grad_norm_(weights, MAX_NORM)
    optimizer.step()
    return loss.detach(), gradients


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_five_steps_match_pytorchs(device):
    need_device(device)
    random = torch.Generator().manual_seed(0)
    shapes = [(VOCABULARY, WIDTH), (WIDTH,), (WIDTH,), (VOCABULARY, WIDTH)]
    ours = [torch.randn(shape, generator=random).mul(0.5).to(device) for shape in shapes]
    moments = [[torch.zeros_like(weight) for weight in ours] for _ in range(2)]
    theirs = [weight.double().requires_grad_() for weight in ours]
    optimizer = torch.optim.AdamW(theirs, LR, BETAS, EPSILON, DECAY)

    for step in range(1, 6):
        # The ids come from a part of the table, so many of its rows meet and many get no gradient.
        ids = torch.randint(40, (TOKENS,), generator=random).to(device)
        labels = torch.randint(VOCABULARY, (TOKENS,), generator=random).to(device)
        labels[step::5] = IGNORED
        got = our_step(ours, moments, ids, labels, step)
        wanted = pytorchs_step(theirs, optimizer, ids, labels, step)
        torch.testing.assert_close(got, wanted, check_dtype=False, rtol=1e-4, atol=1e-6)
        torch.testing.assert_close(ours, theirs, check_dtype=False, rtol=0, atol=LR / 100)
