"""Layers that several models use."""

from torch import nn


def mlp(dim: int, outputs: int) -> nn.Sequential:
    hidden = [layer for _ in range(2) for layer in (nn.Linear(dim, dim), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(dim, outputs))
