"""Both models read `features`, and are fitted to `future`: the packets that came next, 1 where lost."""

import torch
from network import Network, Tensors, draw_rows, perceptron
from torch import Tensor, nn
from torch.nn import functional

CHAINS, HORIZON, HIDDEN = 8, 128, 32
# A batch is judged on one of these many packets. Most senders look about 20 ahead.
LENGTHS = (12, 20, 20, 20, 20, 32, 56, HORIZON)


class Forecaster(Network):
    """A mixture of Markov chains over the packets to come, as functions/fec/src/outlook.rs reads it."""

    learning_rate = 0.008
    basis: Tensor

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__()
        self.span = len(settings["features"].split(","))
        self.lstm = nn.LSTM(self.span, HIDDEN, batch_first=True)
        self.head = perceptron(HIDDEN + self.span + int(settings["width"]) // self.span, 64, 9 * CHAINS)
        # A chance follows a smooth curve through time, except that the first packet has one of its own.
        late = torch.arange(HORIZON) / (torch.arange(HORIZON) + 12)
        basis = torch.stack([torch.arange(HORIZON) == 0, (1 - late) ** 2, 2 * late * (1 - late), late**2], dim=1)
        self.register_buffer("basis", basis, persistent=False)
        # The chains start apart, from a calm link to a dead one.
        onset, persistence = torch.linspace(-7, 0, CHAINS), torch.linspace(-1, 2, CHAINS)
        knots = torch.stack([torch.cat([onset + 7, persistence]) / 2, *[torch.cat([onset, persistence])] * 3])
        self.start = nn.Parameter(torch.cat([torch.zeros(CHAINS), knots.flatten()]))

    def logits(self, features: Tensor, length: int) -> tuple[Tensor, Tensor]:
        spans = features.reshape(-1, features.shape[1] // self.span, self.span)
        # The head also sees each span's loss rate, since an LSTM keeps poor track of just when a thing happened.
        raw = self.head(torch.cat([self.lstm(spans)[1][0][0], spans[:, -1], spans[:, :, 1]], dim=1)) + self.start
        return raw[:, :CHAINS], self.basis[:length] @ raw[:, CHAINS:].reshape(-1, 4, 2 * CHAINS)

    def forward(self, features: Tensor) -> Tensor:
        weights, chances = self.logits(features, HORIZON)
        return torch.cat([weights.softmax(1), chances.sigmoid().flatten(1)], dim=1)

    def loss(self, tensors: Tensors) -> Tensor:
        rows, length = draw_rows(tensors, 512), LENGTHS[int(torch.randint(len(LENGTHS), ()))]
        weights, chances = self.logits(tensors["features"][rows], length)
        lost = tensors["future"][rows, :length, None].float()
        follows_loss = functional.pad(lost, (0, 0, 1, -1)) > 0
        chance = torch.where(follows_loss, chances[..., CHAINS:], chances[..., :CHAINS])
        of_chain = functional.logsigmoid(chance * (2 * lost - 1)).sum(1)
        return -(weights.log_softmax(1) + of_chain).logsumexp(1).mean() * 20 / length


class DeepRs(Network):
    """The paper's model: five blocks in, the next block's pattern out, and a counter that sums it."""

    learning_rate = 0.01
    BLOCK = 6

    def __init__(self, _settings: dict[str, str]) -> None:
        super().__init__()
        self.lstm = nn.LSTM(self.BLOCK, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, self.BLOCK)

    def pattern(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(features.reshape(-1, 5, self.BLOCK))[1][0][0])
        return logits

    def forward(self, features: Tensor) -> Tensor:
        return self.pattern(features).sigmoid().sum(1, keepdim=True)

    def loss(self, tensors: Tensors) -> Tensor:
        rows = draw_rows(tensors, 512)
        logits, lost = self.pattern(tensors["features"][rows]), tensors["future"][rows].float()
        return functional.binary_cross_entropy_with_logits(logits, lost)
