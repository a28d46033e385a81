"""Greedy decoding with DistilGPT2. PyTorch does the matrix products, and tadwise the rest.

It needs torch and transformers, and downloads the model.
"""

import sys

import tadwise
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, HEADS, LAYERS, NEW_TOKENS = "distilbert/distilgpt2", 12, 6, 24

# Each of these two gives the residual stream h, and its layer norm for the next layer.
NORM = "normal = (h - mean(h)) * rsqrt(var(h) + 1e-5) * gain + bias"
EMBED = tadwise.Expression(
    f"h = gather(words, token, axis=0) + positions; {NORM}",
    inputs="words, token, positions, gain, bias",
    outputs="h, normal",
)
RESIDUAL = tadwise.Expression(f"h += y + b; {NORM}", "h, y, b, gain, bias", "h, normal")
ATTEND = "softmax(s / 8 if index(-1) <= index(-2) else -inf)"
GELU = tadwise.Expression(
    "t = x + b; 0.5 * t * (1 + tanh(sqrt(2 / pi) * (t + 0.044715 * t ** 3)))", "x, b"
)


def next_token(weights: dict[str, torch.Tensor], tokens: list[int]) -> int:
    def parameters(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def linear(x: torch.Tensor, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The product, and the bias for the next expression to add."""
        weight, bias = parameters(name)
        return x @ weight, bias

    words, positions = weights["wte.weight"], weights["wpe.weight"][: len(tokens)]
    ids = torch.tensor(tokens, device=words.device)[:, None]
    h, x = tadwise.apply(EMBED, words, ids, positions, *parameters("h.0.ln_1"))
    for layer in range(LAYERS):
        block, next_norm = f"h.{layer}", f"h.{layer + 1}.ln_1" if layer + 1 < LAYERS else "ln_f"
        qkv = torch.add(*linear(x, f"{block}.attn.c_attn"))
        q, k, v = qkv.view(len(tokens), 3, HEADS, -1).permute(1, 2, 0, 3)
        attended = (tadwise.apply(ATTEND, s=q @ k.mT) @ v).transpose(0, 1).flatten(1)
        update = linear(attended, f"{block}.attn.c_proj")
        h, x = tadwise.apply(RESIDUAL, h, *update, *parameters(f"{block}.ln_2"))
        hidden = tadwise.apply(GELU, *linear(x, f"{block}.mlp.c_fc"))
        update = linear(hidden, f"{block}.mlp.c_proj")
        h, x = tadwise.apply(RESIDUAL, h, *update, *parameters(next_norm))
    return int(tadwise.apply("argmax(z)", z=words @ x[-1]))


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
