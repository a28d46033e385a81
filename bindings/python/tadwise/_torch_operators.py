"""Each operation as a custom operator of PyTorch's, for torch.compile.

A traced call becomes two things in the graph: an allocation for each result, and an operator such
as `tadwise::apply` that fills them. All the operators have one schema. Tensors and symbolic
integers go in its lists, and the rest of the call goes in a JSON text that has a placeholder for
each of those. The text is complete in itself, so a cached graph works in another process.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import torch

from . import _core, _torch_results
from ._frameworks import dtype_name
from ._tracing import OPERATIONS

_SCHEMA = "(str call, Tensor[] inputs, Tensor(a!)[] outputs, SymInt[] integers) -> ()"
# The option through which these functions take their second output.
_SECOND_OUTPUTS = {"softmax_expr": "logsumexp", "sample": "logprobs"}


def _encode(value: Any, lists: dict[str, list[Any]], tensor_list: str) -> Any:
    """Moves tensors to `lists[tensor_list]`, and symbolic integers to `lists["integers"]`.

    Each leaves a placeholder, which has the list's name and a position in it.
    """
    if isinstance(value, list | tuple):
        return [_encode(entry, lists, tensor_list) for entry in value]
    if isinstance(value, torch.SymInt) and not -(2**63) <= value < 2**63:
        return int(value)  # an operator's integers have 64 bits, so this one must be a constant
    if isinstance(value, torch.Tensor | torch.SymInt):
        name = tensor_list if isinstance(value, torch.Tensor) else "integers"
        lists[name].append(value)
        return {name: len(lists[name]) - 1}
    # These two become constants, so another value compiles another graph.
    if isinstance(value, torch.SymFloat):
        return float(value)
    if isinstance(value, torch.SymBool):
        return bool(value)
    return value


def _decode(value: Any, lists: dict[str, list[Any]]) -> Any:
    if isinstance(value, list):
        return [_decode(entry, lists) for entry in value]
    if isinstance(value, dict):
        ((name, place),) = value.items()
        return lists[name][place]
    return value


@functools.lru_cache(maxsize=1024)
def _parse(call: str) -> tuple[list[Any], list[Any], dict[str, Any]]:
    expression, args, kwargs = json.loads(call)
    return _leading_arguments(expression), args, kwargs


def _leading_arguments(expression: Any) -> list[Any]:
    """Makes the call's Expression again from its text. The list is empty if it had none."""
    return [] if expression is None else [_core.Expression(*expression)]


def _define(name: str) -> Callable[..., None]:
    function = getattr(_core, name)

    def run(call: str, inputs: list[Any], outputs: list[Any], integers: list[int]) -> None:
        leading, args, kwargs = _parse(call)
        lists = {"inputs": inputs, "outputs": outputs, "integers": integers}
        named = {key: _decode(value, lists) for key, value in kwargs.items()}
        function(*leading, *_decode(args, lists), **named)

    operator: Callable[..., None] = torch.library.custom_op(
        f"tadwise::{name}", run, mutates_args=["outputs"], schema=_SCHEMA
    )
    return operator


_OPERATORS = {name: _define(name) for name in sorted(OPERATIONS)}


def _outputs_as_options(name: str, results: Any) -> dict[str, Any]:
    if name in _SECOND_OUTPUTS and isinstance(results, tuple):
        return {"out": results[0], _SECOND_OUTPUTS[name]: results[1]}
    return {"out": results}


def _allocate_and_call(name: str, expression: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    leading = _leading_arguments(expression)
    try:
        results = _torch_results.allocate(name, [*leading, *args], kwargs)
    except (OverflowError, TypeError, ValueError) as refusal:
        # This breaks the graph. The call is then made as usual, and raises if it must.
        raise NotImplementedError(f"tadwise.{name} cannot be traced: {refusal}") from refusal

    outputs = _outputs_as_options(name, results)
    options = {key: value for key, value in kwargs.items() if key not in (*outputs, "like")}
    # The keys of a dict may be all that names a text's outputs.
    if isinstance(kwargs.get("out"), dict) and not leading and kwargs.get("outputs") is None:
        options["outputs"] = list(kwargs["out"])
    lists: dict[str, list[Any]] = {"inputs": [], "outputs": [], "integers": []}
    named = {key: _encode(value, lists, "inputs") for key, value in options.items()}
    named |= {key: _encode(value, lists, "outputs") for key, value in outputs.items()}
    call = json.dumps([expression, _encode(args, lists, "inputs"), named], default=dtype_name)
    _OPERATORS[name](call, lists["inputs"], lists["outputs"], lists["integers"])
    return results


# TorchDynamo does not read this function's code. The next stage runs it on fake tensors.
torch.compiler.allow_in_graph(_allocate_and_call)


def trace(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """TorchDynamo reads this. A graph cannot hold an Expression, so that is passed as its text."""
    if args and isinstance(args[0], _core.Expression):
        text = (args[0].body, args[0].inputs, args[0].outputs)
        return _allocate_and_call(name, text, args[1:], kwargs)
    return _allocate_and_call(name, None, args, kwargs)
