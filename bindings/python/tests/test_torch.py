"""What PyTorch's tensors mean beyond their memory."""

import contextlib
import warnings

import numpy as np
import pytest
import tadwise

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad


class WithoutTable(torch.Tensor):
    """Is read through a capsule, as every tensor is before PyTorch 2.10."""

    __dlpack_c_exchange_api__ = None


@pytest.fixture(params=["cpu", "capsule", "cuda"])
def make(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if request.param == "capsule":
        return lambda values: torch.tensor(values).as_subclass(WithoutTable)
    return lambda values: torch.tensor(values, device=request.param)


def test_writing_a_saved_tensor_makes_backward_raise(writer, make, values):
    x = make(values)
    loss = (make(values).requires_grad_() * x).sum()
    writer(make(values), x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_read_or_a_refused_write_leaves_backward_alone(reader, make, values):
    w, x = torch.tensor(values, requires_grad=True), make(values)
    loss = (w.to(x.device) * x).sum()
    reader[0](x, make)
    with pytest.raises(ValueError, match="broadcast"):
        tadwise.copy(x[:3], out=x)
    loss.backward()
    assert w.grad.tolist() == values.tolist()


@pytest.mark.parametrize("shape", [(), (3,)])
def test_the_fallback_for_old_versions_bumps_and_writes_nothing(shape):
    from tadwise._torch import _bump_by_writing_nothing

    x = torch.ones(shape, requires_grad=True)
    with torch.inference_mode():
        without_version = torch.ones(2)
    _bump_by_writing_nothing([x, without_version])
    assert x._version == 1 and (x == 1).all()


def test_an_inference_tensor_is_written(make, values):
    with torch.inference_mode():
        out = make(values)
        assert tadwise.copy(7, out=out).tolist() == [7] * 4


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_is_read_while_nothing_is_recorded(reader, make, values, mode):
    call, wanted = reader
    parameter = make(values).requires_grad_()
    with mode():
        got = call(parameter, make)
    np.testing.assert_allclose(got.tolist(), wanted, rtol=1e-5)
    with pytest.raises(ValueError, match="requires gradients"):
        call(parameter, make)


def test_an_optimizer_step_updates_a_parameter():
    w = torch.nn.Parameter(torch.ones(2))
    loss = (w * w).sum()
    with torch.no_grad():
        tadwise.element_apply("w - 0.25", w=w, out=w)
    assert w.tolist() == [0.75, 0.75]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="out requires gradients"):
        tadwise.copy(0, out=w)


def test_a_custom_function_has_torchs_gradient():
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = tadwise.softmax_bias(x)
            ctx.save_for_backward(y)
            return y

        @staticmethod
        def backward(ctx, dy):
            return tadwise.softmax_grad(*ctx.saved_tensors, dy)

    x = torch.linspace(-1, 2, 6, dtype=torch.float64).reshape(2, 3).requires_grad_()
    assert torch.autograd.gradcheck(Softmax.apply, x)


def test_a_lazily_negated_view_is_refused(reader, make, values):
    with pytest.raises(ValueError, match="resolve_neg"):
        reader[0](make(1 - values * 1j).conj().imag, make)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad])
def test_a_dual_tensor_is_refused(reader, make, values, mode):
    call, wanted = reader
    with forward_ad.dual_level(), mode(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns of its own deprecated parts.
        with pytest.raises(ValueError, match="tangent"):
            call(forward_ad.make_dual(make(values), make(values)), make)
        np.testing.assert_allclose(call(make(values), make).tolist(), wanted, rtol=1e-5)


def test_negated_and_dual_outputs_are_refused(writer, make, values):
    with pytest.raises(ValueError, match="resolve_neg"):
        writer(make(values), torch._neg_view(make(values)))
    with forward_ad.dual_level(), pytest.raises(ValueError, match="tangent"):
        writer(make(values), forward_ad.make_dual(make(values), make(values)))


def _freed():
    """FSDP frees a parameter's memory like this."""
    view = torch.ones(5)[1:]
    view.untyped_storage().resize_(0)
    return view


@pytest.fixture(scope="module")
def without_memory():
    from torch._subclasses.fake_tensor import FakeTensorMode

    tensors = [
        _freed(),
        FakeTensorMode().from_tensor(torch.ones(5)[1:]),
        FakeTensorMode().from_tensor(torch.ones(4)),
        torch._efficientzerotensor(5)[1:],
        torch._efficientzerotensor(2**40)[-4:],
        torch.ones(5, device="meta")[1:],
        torch.ones(4).to_sparse(),
    ]
    distributed = torch.distributed
    if not distributed.is_available():
        yield tensors
        return
    from torch.distributed.tensor import DeviceMesh, DTensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    yield [*tensors, DTensor.from_local(torch.ones(5), DeviceMesh("cpu", [0]))[1:]]
    distributed.destroy_process_group()


def test_an_input_with_no_memory_is_refused(reader, without_memory):
    for tensor in without_memory:
        with pytest.raises(ValueError, match=r"memory of its own|meta"):
            reader[0](tensor, torch.tensor)


def test_an_output_with_no_memory_is_refused(writer, without_memory, values):
    for tensor in without_memory:
        with pytest.raises(ValueError, match=r"memory of its own|meta"):
            writer(torch.tensor(values), tensor)


def test_counts_are_checked_like_any_input():
    for counts in (
        torch._efficientzerotensor(3, dtype=torch.int64),
        torch._neg_view(torch.arange(3)),
    ):
        with pytest.raises(ValueError, match=r"^counts"):
            tadwise.repeat_tads(torch.ones(2), counts[1:])


def test_empty_tensors_and_models_need_no_memory():
    assert tadwise.copy(torch.ones(0, 3)[:, 1:]).shape == (0, 2)
    for like in (_freed(), torch.nn.Parameter(torch.ones(1))):
        made = tadwise.element_apply("index(0)", shape=2, like=like)
        assert type(made) is torch.Tensor and made.tolist() == [0, 1]
