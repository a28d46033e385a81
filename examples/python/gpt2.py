"""Greedy decoding with DistilGPT2. PyTorch does the matrix products, and tadwise the rest.

It needs torch and transformers, and downloads the model.
"""

import sys

import tadwise
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, HEADS, LAYERS, NEW_TOKENS = "distilbert/distilgpt2", 12, 6, 24

NORMALIZE = tadwise.Expression(
    "(x - mean) * rsqrt(variance + 1e-5) * gain + bias", "x, mean, variance, gain, bias"
)
CAUSAL = tadwise.Expression("s / 8 if index(-1) <= index(-2) else -inf", "s")
GELU = tadwise.Expression(
    "t = x + b; 0.5 * t * (1 + tanh(sqrt(2 / pi) * (t + 0.044715 * t ** 3)))", "x, b"
)
RESIDUAL = tadwise.Expression("x + y + b", "x, y, b")


def next_token(weights: dict[str, torch.Tensor], tokens: list[int]) -> int:
    def layer_norm(x: torch.Tensor, name: str) -> torch.Tensor:
        statistics = tadwise.reduce_expr("x", ["mean", "variance"], x=x, axis=-1, keepdims=True)
        return NORMALIZE(x, *statistics, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def linear(x: torch.Tensor, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The product, and the bias for the next expression to add."""
        return x @ weights[f"{name}.weight"], weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for block in (f"h.{layer}" for layer in range(LAYERS)):
        qkv = torch.add(*linear(layer_norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn"))
        q, k, v = qkv.view(len(tokens), 3, HEADS, -1).permute(1, 2, 0, 3)
        attended = (tadwise.softmax_expr(CAUSAL, q @ k.mT) @ v).transpose(0, 1).flatten(1)
        x = RESIDUAL(x, *linear(attended, f"{block}.attn.c_proj"))
        hidden = GELU(*linear(layer_norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"))
        x = RESIDUAL(x, *linear(hidden, f"{block}.mlp.c_proj"))
    return int(
        tadwise.reduce_expr("z", "argmax", z=weights["wte.weight"] @ layer_norm(x[-1], "ln_f"))
    )


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).to(
        "cuda" if torch.cuda.is_available() else "cpu"
    )
    # Weights that are mapped from the file need not be aligned to their elements.
    weights = {name: value.clone() for name, value in model.transformer.state_dict().items()}
    tokens = tokenizer.encode("The fastest way to move data is")
    prompt = torch.tensor([tokens], device=model.device)
    reference = model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False)[0].tolist()
    while len(tokens) < len(reference):
        tokens.append(next_token(weights, tokens))
    print(tokenizer.decode(tokens))
    if tokens != reference:
        sys.exit("These are not the reference's tokens.")
    print("These are the reference's greedy tokens.")


if __name__ == "__main__":
    main()
