"""A decoder-only transformer, in the shapes of a few published models."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Shape:
    layers: int
    dim: int
    heads: int
    kv_heads: int
    ffn: int
    vocab: int
    # Llama has RMSNorm, rotary positions and a gated feed-forward. Otherwise the block is GPT-2's.
    is_llama: bool = True
    # The output uses the embedding's weights.
    is_tied: bool = False


SHAPES = {
    "tiny": Shape(layers=4, dim=64, heads=8, kv_heads=8, ffn=128, vocab=256),
    "small": Shape(layers=8, dim=1024, heads=16, kv_heads=16, ffn=4096, vocab=8192),
    "llama-1b": Shape(layers=16, dim=2048, heads=32, kv_heads=32, ffn=8192, vocab=131072, is_tied=True),
    "llama2-7b": Shape(layers=32, dim=4096, heads=32, kv_heads=32, ffn=11008, vocab=32000),
    "llama3-8b": Shape(layers=32, dim=4096, heads=32, kv_heads=8, ffn=14336, vocab=128256),
    "mpt-1b": Shape(layers=24, dim=2048, heads=16, kv_heads=16, ffn=8192, vocab=50368, is_llama=False, is_tied=True),
    "mpt-7b": Shape(layers=32, dim=4096, heads=32, kv_heads=32, ffn=16384, vocab=50368, is_llama=False, is_tied=True),
}


def new_norm(shape: Shape) -> nn.Module:
    return nn.RMSNorm(shape.dim) if shape.is_llama else nn.LayerNorm(shape.dim)


def rotate(x: Tensor) -> Tensor:
    """Apply rotary positions to a tensor of batch, head, position and feature."""
    positions, half = x.shape[2], x.shape[3] // 2
    frequencies = 10_000 ** (-torch.arange(half, device=x.device) / half)
    angles = torch.arange(positions, device=x.device)[:, None] * frequencies
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)

    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class Embedding(nn.Embedding):
    def reset_parameters(self) -> None:
        """FSDP1 calls this. PyTorch's deviation of 1 would saturate the softmax of a tied output."""
        nn.init.normal_(self.weight, std=0.02)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.is_llama = shape.is_llama
        self.head_dim = shape.dim // shape.heads

        self.attention_norm = new_norm(shape)
        self.query = nn.Linear(shape.dim, shape.dim, bias=False)
        self.key = nn.Linear(shape.dim, shape.kv_heads * self.head_dim, bias=False)
        self.value = nn.Linear(shape.dim, shape.kv_heads * self.head_dim, bias=False)
        self.out = nn.Linear(shape.dim, shape.dim, bias=False)

        self.ffn_norm = new_norm(shape)
        self.up = nn.Linear(shape.dim, shape.ffn, bias=False)
        self.down = nn.Linear(shape.ffn, shape.dim, bias=False)
        if shape.is_llama:
            self.gate = nn.Linear(shape.dim, shape.ffn, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(self.attention_norm(x))
        return x + self.feed_forward(self.ffn_norm(x))

    def attend(self, x: Tensor) -> Tensor:
        # The number of heads is left open, since tensor parallelism divides it.
        projections = (self.query, self.key, self.value)
        query, key, value = (project(x).unflatten(-1, (-1, self.head_dim)).transpose(1, 2) for project in projections)
        if self.is_llama:
            query, key = rotate(query), rotate(key)

        is_grouped = key.shape[1] < query.shape[1]
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=is_grouped)
        result: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return result

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = F.silu(self.gate(x)) * self.up(x) if self.is_llama else F.gelu(self.up(x))
        result: Tensor = self.down(hidden)
        return result


class Transformer(nn.Module):
    """The whole model, or one of a pipeline's stages. Their numbers of layers differ by one at most."""

    def __init__(self, shape: Shape, stage: int = 0, stages: int = 1) -> None:
        super().__init__()
        self.is_first = stage == 0
        self.is_last = stage == stages - 1
        self.is_tied = shape.is_tied and stages == 1

        # The first stages get the layers that are left over, since the last has the output layer too.
        layers = shape.layers // stages + (stage < shape.layers % stages)

        if self.is_first:
            self.embedding = Embedding(shape.vocab, shape.dim)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(layers))
        if self.is_last:
            self.norm = new_norm(shape)
        if self.is_last and not self.is_tied:
            self.head = nn.Linear(shape.dim, shape.vocab, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_first:
            x = self.embedding(x)
        for block in self.blocks:
            x = block(x)
        if self.is_last:
            x = F.linear(self.norm(x), self.embedding.weight) if self.is_tied else self.head(self.norm(x))
        return x

    def allocate(self, device: torch.device) -> None:
        """Give memory and values to a model that was made on the meta device, and may have been sharded since."""
        self.to_empty(device=device)

        with torch.no_grad():
            for name, parameter in self.named_parameters():
                own = parameter.to_local() if hasattr(parameter, "to_local") else parameter
                own.normal_(mean=1.0 if name.endswith("norm.weight") else 0.0, std=0.02)
