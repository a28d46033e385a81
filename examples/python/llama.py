"""A Llama-style decoder. PyTorch does the matrix products, and tadwise the rest.

Run by itself, it downloads SmolLM2-135M-Instruct, and compares its greedy tokens with those of
transformers. llama_timing.py times a step on a GPU, and needs neither.
"""

import dataclasses
import sys
from typing import NamedTuple

import tadwise
import torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNKNOWN = -1  # stands for a token that has yet to be drawn


@dataclasses.dataclass(frozen=True)
class Config:
    """The defaults are those of SmolLM2-135M."""

    vocabulary: int = 49152
    layers: int = 30
    heads: int = 9
    key_heads: int = 3
    head_width: int = 64
    hidden_width: int = 1536
    rope_base: float = 100000.0
    epsilon: float = 1e-5


class Layer(NamedTuple):
    attention_gain: torch.Tensor
    query_key_value: torch.Tensor
    attention_out: torch.Tensor
    mlp_gain: torch.Tensor
    gate_up: torch.Tensor
    down: torch.Tensor


class Model(NamedTuple):
    config: Config
    embedding: torch.Tensor  # also gives the logits
    layers: list[Layer]
    final_gain: torch.Tensor


class Sampling(NamedTuple):
    temperature: float = 1.0
    top_k: int = 1
    top_p: float = 1.0


# Each of these two gives the residual stream h, and its RMS norm for the next block.
NORM = "x = h * rsqrt(mean(h * h) + epsilon) * gain"
EMBED = tadwise.Expression(
    f"h = gather(table, gather(tokens, position, axis=1), axis=0); {NORM}",
    inputs="table, tokens, position, gain, epsilon",
    outputs="h, x",
)
RESIDUAL = tadwise.Expression(f"h += update; {NORM}", "h, update, gain, epsilon", "h, x")

# RoPE turns each element of a head's first half together with its partner in the second half.
ROPE = """
    half = extent(-1) // 2
    partner = gather(x, (index(-1) + half) % extent(-1))
    angle = f32(position) * base ** -(index(-1) % half / half)
    turned = x * cos(angle) + (-partner if index(-1) < half else partner) * sin(angle)
"""
QUERIES = tadwise.Expression(ROPE + "turned", "x, position, base")
KEYS_AND_VALUES = tadwise.Expression(ROPE + "turned if index(0) == 0 else x", "x, position, base")
ATTEND = "softmax(scores * scale if index(-1) <= position else -inf)"
NEXT_TOKEN = f"known = gather(tokens, position); drawn if known == {UNKNOWN} else known"


class Decoder:
    """All of its state is in tensors, so a step reads nothing on the host and can be a graph."""

    def __init__(self, model: Model, sampling: Sampling, batch: int, capacity: int) -> None:
        self.model, self.sampling = model, sampling
        config, table = model.config, model.embedding
        self.tokens = table.new_zeros((batch, capacity), dtype=torch.int64)
        self.position = self.tokens.new_zeros(())
        self.seed = self.tokens.new_zeros(())
        # A cache holds a layer's keys, and then its values.
        shape = (2, batch, config.key_heads, capacity, config.head_width)
        self.caches = [table.new_zeros(shape) for _ in model.layers]

    def start(self, prompts: list[list[int]], seed: int = 0) -> None:
        self.tokens.fill_(UNKNOWN)
        for row, prompt in zip(self.tokens, prompts, strict=True):
            row[: len(prompt)] = torch.tensor(prompt)
        self.position.zero_()
        self.seed.fill_(seed)

    def split_heads(self, x: torch.Tensor, layer: Layer) -> tuple[torch.Tensor, torch.Tensor]:
        """Gives the queries, grouped by the key that they share, and a position of the cache."""
        config, batch = self.model.config, len(x)
        heads = (x @ layer.query_key_value.T).view(batch, -1, config.head_width)
        queries = heads[:, : config.heads].unflatten(1, (config.key_heads, -1))
        return queries, heads[:, config.heads :].unflatten(1, (2, -1, 1)).transpose(0, 1)

    def attend(self, x: torch.Tensor, layer: Layer, cache: torch.Tensor) -> torch.Tensor:
        config, position = self.model.config, self.position
        queries, entry = self.split_heads(x, layer)
        tadwise.scatter(
            KEYS_AND_VALUES, position, entry, position, config.rope_base, out=cache, axis=3
        )
        queries = tadwise.apply(QUERIES, queries, position, config.rope_base, dtype=x.dtype)
        scores = queries @ cache[0].mT
        scale = config.head_width**-0.5
        weights = tadwise.apply(ATTEND, scores=scores, scale=scale, position=position)
        return (weights @ cache[1]).flatten(1) @ layer.attention_out.T

    def step(self) -> torch.Tensor:
        """Gives the logits at `position`, and draws the next token unless a prompt has it."""
        config, table, layers, final_gain = self.model
        gains = [*(layer.attention_gain for layer in layers), final_gain]
        h, x = tadwise.apply(EMBED, table, self.tokens, self.position, gains[0], config.epsilon)
        for layer, cache, next_gain in zip(layers, self.caches, gains[1:], strict=True):
            update = self.attend(x, layer, cache)
            h, x = tadwise.apply(RESIDUAL, h, update, layer.mlp_gain, config.epsilon)
            gate, up = (x @ layer.gate_up.T).chunk(2, dim=-1)
            update = tadwise.apply("silu(gate) * up", gate=gate, up=up) @ layer.down.T
            h, x = tadwise.apply(RESIDUAL, h, update, next_gain, config.epsilon)
        logits = x @ table.T

        temperature, top_k, top_p = self.sampling
        drawn = tadwise.sample(
            "z / t",
            z=logits,
            t=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=self.seed,
            keepdims=True,
        )
        counters = {"position": self.position, "seed": self.seed}
        tadwise.apply("position += 1; seed += 1", **counters, out=counters)
        token = tadwise.apply(NEXT_TOKEN, tokens=self.tokens, position=self.position, drawn=drawn)
        tadwise.scatter(token, self.position, out=self.tokens, axis=1)
        return logits


def from_checkpoint(weights: dict[str, torch.Tensor], config: Config) -> Model:
    def joined(prefix: str, *names: str) -> torch.Tensor:
        return torch.cat([weights[f"model.{prefix}{name}.weight"] for name in names])

    layers = [
        Layer(
            joined(block, "input_layernorm"),
            joined(block + "self_attn.", "q_proj", "k_proj", "v_proj"),
            joined(block + "self_attn.", "o_proj"),
            joined(block, "post_attention_layernorm"),
            joined(block + "mlp.", "gate_proj", "up_proj"),
            joined(block + "mlp.", "down_proj"),
        )
        for block in (f"layers.{number}." for number in range(config.layers))
    ]
    return Model(config, joined("", "embed_tokens"), layers, joined("", "norm"))


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    reference = AutoModelForCausalLM.from_pretrained(MODEL).float()
    reference.to("cuda" if torch.cuda.is_available() else "cpu")
    question = [{"role": "user", "content": "Why is the sky blue?"}]
    text = tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer.encode(text)
    ids = torch.tensor([prompt], device=reference.device)
    wanted = reference.generate(ids, max_new_tokens=64, do_sample=False)[0].tolist()

    model = from_checkpoint(reference.state_dict(), Config())
    decoder = Decoder(model, Sampling(), batch=1, capacity=len(wanted))
    decoder.start([prompt])
    for _ in range(len(wanted) - 1):
        decoder.step()
    tokens = decoder.tokens[0].tolist()
    print(tokenizer.decode(tokens[len(prompt) :]))
    if tokens != wanted:
        sys.exit("These are not the reference's tokens.")
    print(f"These are the reference's {len(tokens) - len(prompt)} greedy tokens.")


if __name__ == "__main__":
    main()
