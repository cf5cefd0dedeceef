"""What fit.py expects of a model."""

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


class Network(nn.Module):
    """A subclass is constructed from the tensor file's settings. Its `forward` maps rows of features to outputs.

    Only `forward` is exported to ONNX.
    """

    learning_rate: float

    def loss(self, tensors: Tensors) -> Tensor:
        """Draws one batch from `tensors`, and returns its loss."""
        raise NotImplementedError


def draw_rows(tensors: Tensors, count: int) -> Tensor:
    return torch.randint(len(tensors["features"]), (count,), device=tensors["features"].device)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
