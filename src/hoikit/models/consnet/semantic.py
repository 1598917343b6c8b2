"""The semantic embedding network (Sec. 3.3.2): from the graph's word vectors to class templates."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from hoikit.errors import HoikitError, require
from hoikit.models.consnet.config import SemanticSettings


def _convolutions() -> Any:
    require("consnet", "torch_geometric")
    try:
        with warnings.catch_warnings(action="ignore"):  # about its own use of PyTorch
            import torch_geometric.nn
    except AttributeError as error:
        raise HoikitError(
            f"torch-geometric cannot load under PyTorch {torch.__version__}; hoikit's 'consnet' "
            'extra installs a pair that works (in the checkout: pip install ".[consnet]")'
        ) from error
    return torch_geometric.nn


def attention_layer(inputs: int, outputs: int, heads: int, last: bool) -> Any:
    """Eq. 9 and 10, with a learnt residual. The last layer averages its heads."""
    if not last and outputs % heads:
        raise HoikitError(f"semantic.hidden_dim ({outputs}) must divide among {heads} heads")
    each = outputs if last else outputs // heads
    layer = _convolutions().GATConv(
        inputs, each, heads, concat=not last, add_self_loops=False, bias=last, residual=True
    )
    # As in the authors' release, the neighbours start far quieter than the node itself.
    bound = (6 / (each * (inputs + heads))) ** 0.5
    nn.init.uniform_(layer.lin.weight, -bound, bound)
    return layer


class SemanticNetwork(nn.Module):
    def __init__(self, inputs: Sequence[int], dim: int, settings: SemanticSettings) -> None:
        super().__init__()
        nodes, words = inputs  # the shape of the word vectors
        self.kind, depth = settings.kind, settings.depth
        dims = list(pairwise([words, *[settings.hidden_dim] * (depth - 1), dim]))
        layers: list[nn.Module]
        match self.kind:
            case "gat":
                layers = [attention_layer(*pair, settings.heads, False) for pair in dims[:-1]]
                layers.append(attention_layer(*dims[-1], settings.last_heads, True))
            case "gcn":
                layers = [_convolutions().GCNConv(*pair, add_self_loops=False) for pair in dims]
            case "sage":
                layers = [_convolutions().SAGEConv(*pair) for pair in dims]
            case "sgc":  # all its hops come before its one linear map
                layers = [_convolutions().SGConv(words, dim, depth, add_self_loops=False)]
            case "mlp":
                layers = [nn.Linear(*pair) for pair in dims]
            case "none":  # no language: each node is a free classifier weight
                layers = [nn.Embedding(nodes, dim)]
                layers[0].weight.data /= dim**0.5
        self.layers = nn.ModuleList(layers)
        self.norms = nn.ModuleList(nn.BatchNorm1d(settings.hidden_dim) for _ in layers[1:])

    def forward(self, words: Tensor, edges: Tensor) -> Tensor:
        """Word vectors (N, E) and edges (2, M) -> each node's semantic embedding (N, D)."""
        state = torch.arange(len(words), device=words.device) if self.kind == "none" else words
        for depth, layer in enumerate(self.layers):
            if depth:
                state = self.norms[depth - 1](state).relu()
            state = layer(state) if self.kind in ("mlp", "none") else layer(state, edges)
        return state
