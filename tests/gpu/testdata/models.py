"""The models that the benchmarks' tenants run, with random weights."""

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY = 32_000
WIDTH = 2048
HEADS = 16
HIDDEN = 5632
LAYERS = 18


class Block(nn.Module):
    """One Llama layer, without rotary embeddings."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_norm = nn.RMSNorm(WIDTH)
        self.gate = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.up = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, _ = x.shape
        q, k, v = self.qkv(self.attention_norm(x)).view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).reshape(batch, length, WIDTH))

        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


def llama() -> nn.Module:
    """Returns a Llama of a billion parameters, in bfloat16 on the GPU."""
    with torch.device("cuda"):
        layers = [Block() for _ in range(LAYERS)]
        head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *layers, nn.RMSNorm(WIDTH), head)
    return model.to(torch.bfloat16)
