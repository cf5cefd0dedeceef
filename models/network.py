"""What fit.py expects of a model."""

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


class Network(nn.Module):
    """Made from the tensor file's settings. `forward` takes rows of features, and is what is exported."""

    learning_rate: float

    def loss(self, tensors: Tensors) -> Tensor:
        """Of one batch, which the network draws itself."""
        raise NotImplementedError


def draw_rows(tensors: Tensors, count: int) -> Tensor:
    return torch.randint(len(tensors["features"]), (count,), device=tensors["features"].device)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
