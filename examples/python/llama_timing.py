"""Times a step of llama.py's decoder, beside the same step in PyTorch, eager and compiled.

The weights are random bf16 ones, in the shapes of SmolLM2-135M. On a GPU each step is one CUDA
graph, which also draws the token and advances the position. It needs only torch.
"""

import argparse
import statistics
import sys
from collections.abc import Callable

import tadwise
import torch
from llama import UNKNOWN, Config, Decoder, Layer, Model, Sampling

Step = Callable[[], torch.Tensor]
SAMPLING = Sampling(temperature=0.8, top_k=50, top_p=0.9)
CHECKED_STEPS = 8


def random_model(config: Config, dtype: torch.dtype, device: str) -> Model:
    random = torch.Generator().manual_seed(0)
    width = config.heads * config.head_width

    def matrix(rows: int, columns: int) -> torch.Tensor:
        return (torch.randn(rows, columns, generator=random) * columns**-0.5).to(device, dtype)

    def gain() -> torch.Tensor:
        return (torch.rand(width, generator=random) + 0.5).to(device, dtype)

    layers = [
        Layer(
            gain(),
            matrix(width + 2 * config.key_heads * config.head_width, width),
            matrix(width, width),
            gain(),
            matrix(2 * config.hidden_width, width),
            matrix(width, config.hidden_width),
        )
        for _ in range(config.layers)
    ]
    return Model(config, matrix(config.vocabulary, width), layers, gain())


class PyTorchDecoder(Decoder):
    """The same step with no tadwise in it. Its random numbers are PyTorch's."""

    def __init__(self, model: Model, sampling: Sampling, batch: int, capacity: int) -> None:
        super().__init__(model, sampling, batch, capacity)
        half = model.config.head_width // 2
        self.positions = torch.arange(capacity, device=self.tokens.device)
        rates = model.config.rope_base ** -(torch.arange(half, device=self.tokens.device) / half)
        angles = torch.outer(self.positions.float(), rates)
        cosines, sines = angles.cos().repeat(1, 2), torch.cat([-angles.sin(), angles.sin()], 1)
        self.turns = torch.stack([cosines, sines]).to(model.embedding.dtype)

    def draw(self, logits: torch.Tensor) -> torch.Tensor:
        temperature, top_k, top_p = self.sampling
        top, tokens = logits.topk(top_k)
        chances = (top.float() / temperature).softmax(-1)
        chances = chances * (chances.cumsum(-1) - chances < top_p)
        winners = (chances / -torch.rand_like(chances).log()).argmax(-1, keepdim=True)
        return tokens.gather(-1, winners)

    def step(self) -> torch.Tensor:
        config, table, layers, final_gain = self.model
        here = self.position.view(1)
        cosines, sines = self.turns.index_select(1, here)
        is_future = self.positions > self.position

        def norm(h: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.rms_norm(h, gain.shape, gain, config.epsilon)

        def rope(x: torch.Tensor) -> torch.Tensor:
            return torch.addcmul(x * cosines, x.roll(config.head_width // 2, -1), sines)

        h = table[self.tokens.index_select(1, here)[:, 0]]
        for layer, cache in zip(layers, self.caches, strict=True):
            queries, entry = self.split_heads(norm(h, layer.attention_gain), layer)
            cache.index_copy_(3, here, torch.stack([rope(entry[0]), entry[1]]))
            scores = rope(queries) @ cache[0].mT * config.head_width**-0.5
            weights = scores.masked_fill(is_future, -torch.inf).softmax(-1)
            h = h + (weights @ cache[1]).flatten(1) @ layer.attention_out.T
            gate, up = (norm(h, layer.mlp_gain) @ layer.gate_up.T).chunk(2, dim=-1)
            h = h + (torch.nn.functional.silu(gate) * up) @ layer.down.T
        logits = norm(h, final_gain) @ table.T

        following = here + 1
        known = self.tokens.index_select(1, following)
        self.tokens.index_copy_(1, following, known.where(known != UNKNOWN, self.draw(logits)))
        self.position.add_(1)
        return logits


def as_graph(decoder: Decoder, step: Step) -> Step:
    """Compiles the step's kernels by running it, and on a GPU then captures it."""
    decoder.start([[0]] * len(decoder.tokens))
    if not decoder.tokens.is_cuda:
        step()
        return step
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        logits = step()

    def replay() -> torch.Tensor:
        graph.replay()
        return logits

    return replay


def logits_along_a_prompt(decoder: Decoder, step: Step) -> torch.Tensor:
    """Also checks the one token that is drawn, after the prompt."""
    batch = len(decoder.tokens)
    decoder.start([list(range(row, row + CHECKED_STEPS)) for row in range(batch)])
    logits = torch.stack([step().to(torch.float32, copy=True) for _ in range(CHECKED_STEPS)])
    drawn = decoder.tokens[:, CHECKED_STEPS, None]
    least = logits[-1].topk(decoder.sampling.top_k).values[:, -1:]
    if drawn.min() < 0 or (logits[-1].gather(1, drawn) < least).any():
        sys.exit("A token was drawn from outside the top k.")
    return logits


def seconds_per_step(decoder: Decoder, step: Step) -> float:
    batch, capacity = decoder.tokens.shape
    stream = tadwise.current_stream(decoder.tokens)
    start, end = tadwise.Event(stream.handle), tadwise.Event(stream.handle)
    decoder.start([[0]] * batch)
    start.record(stream)
    for _ in range(capacity - 1):
        step()
    end.record(stream)
    return start.seconds_until(end) / int(capacity - 1)


def compare(model: Model, batch: int, capacity: int, compiles: bool) -> None:
    ours = Decoder(model, SAMPLING, batch, capacity)
    theirs = PyTorchDecoder(model, SAMPLING, batch, capacity)
    contenders = [("PyTorch eager", theirs, theirs.step), ("tadwise", ours, ours.step)]
    if compiles:
        contenders.append(("torch.compile", theirs, torch.compile(theirs.step, fullgraph=True)))
    graphs = [(name, decoder, as_graph(decoder, step)) for name, decoder, step in contenders]

    # Each rounds to bf16 at other points, and those errors add up through the layers.
    wanted = logits_along_a_prompt(*graphs[0][1:])
    for name, decoder, step in graphs[1:]:
        difference = float((logits_along_a_prompt(decoder, step) - wanted).norm() / wanted.norm())
        print(f"{name:14} logits differ from PyTorch eager's by {difference:.2%}")
        if not difference < 0.1:
            sys.exit("The steps do not agree.")
    for name, decoder, step in graphs:
        seconds = statistics.median(seconds_per_step(decoder, step) for _ in range(5))
        print(f"{name:14} {seconds * 1e6:9.1f} us a step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--capacity", type=int, default=256, help="positions in the cache")
    parser.add_argument("--layers", type=int, default=Config.layers)
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    options = parser.parse_args()
    if options.capacity <= CHECKED_STEPS:
        parser.error(f"the capacity must be above {CHECKED_STEPS}")
    print(tadwise.default_handle(options.device).get("name"), vars(options))
    model = random_model(Config(layers=options.layers), torch.bfloat16, options.device)
    compare(model, options.batch, options.capacity, not options.no_compile)


if __name__ == "__main__":
    main()
