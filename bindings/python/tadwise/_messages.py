"""Rewords the library's messages, which name things as the C header does."""

import re
from collections.abc import Sequence

# A message opens with its C function's name. Those that version 1.0 had stay, since programs
# written for it do look for them. element_results and reduce_results work out what to
# allocate for several Python functions, so their names are dropped.
_LABELS = {
    "apply_results": "apply: ",
    "element_results": "",
    "reduce_results": "",
    "graph_begin": "Graph: ",
    "graph_end": "Graph: ",
    "graph_launch": "Graph.launch: ",
    "event_create": "Event: ",
    "event_record": "Event.record: ",
    "event_query": "Event.query: ",
    "event_synchronize": "Event.synchronize: ",
    "event_elapsed": "Event.seconds_until: ",
}
_TERMS = {
    "tadwise_copy": "tadwise.copy",
    "tadwise_apply_results": "tadwise.apply",
    "tadwise_apply": "tadwise.apply",
    "tadwise_stream_create": "tadwise.Stream",
    "set SKIP_OUT_OF_RANGE": "pass skip_out_of_range=True",
    "ARGMAX": "'argmax'",
    "ARGMIN": "'argmin'",
    "axis_count": "len(axis)",
    "in axes": "in axis",
    "native is not NULL": "a CUDA stream was given",
    "device_id": "the device's number",
    "tokens shape": "out shape",
    "NULL": "None",
}
# A quoted value stays as the caller wrote it.
_TERM = re.compile(
    r'"[^"]*"|inputs\[(?P<input>\d+)\]|outputs\[(?P<output>\d+)\]'
    rf"|dtype (?P<kind>bf|[fiu])(?=\d)|\b(?:{'|'.join(_TERMS)})\b"
)
_KINDS = {"bf": "bfloat", "f": "float", "i": "int", "u": "uint"}


def in_python_terms(message: str, input_names: Sequence[str], quotes_formula: bool) -> str:
    """A message that quotes the caller's formula keeps all but its opening."""

    def reword(term: re.Match[str]) -> str:
        if term["input"] is not None and int(term["input"]) < len(input_names):
            return input_names[int(term["input"])]
        if term["output"] is not None:
            return f"out[{term['output']}]"
        if term["kind"] is not None:
            return "dtype " + _KINDS[term["kind"]]
        return _TERMS.get(term[0], term[0])

    function, _, text = message.partition(": ")
    return _LABELS.get(function, function + ": ") + (
        text if quotes_formula else _TERM.sub(reword, text)
    )
