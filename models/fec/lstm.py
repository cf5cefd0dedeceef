"""The loss model and its baseline, DeepRS.

Both read the tensor `features`, and are fitted to `future`, which holds the packets that came next, with 1 for a loss.
"""

import torch
from network import Network, Tensors, draw_rows, perceptron
from torch import Tensor, nn
from torch.nn import functional

CHAINS = 8
# The model forecasts this many packets.
HORIZON = 128
HIDDEN = 32
BATCH = 512
# This many control points describe how a probability changes over the horizon.
KNOTS = 4
# Most senders look about this many packets ahead.
USUAL_LENGTH = 20
# Each batch is scored on a number of packets that is drawn from this list.
LENGTHS = (12, *[USUAL_LENGTH] * 4, 32, 56, HORIZON)
# This is the index of `loss_rate` among the features of a span.
LOSS_RATE = 1


class Forecaster(Network):
    """Forecasts the coming packets as a mixture of two-state Markov chains. functions/fec/src/outlook.rs reads it.

    Each chain has a weight, and two probabilities of loss for each packet: the onset applies after a packet that
    arrived, and the persistence after one that was lost.
    """

    learning_rate = 0.008
    basis: Tensor

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__()
        self.span_width = len(settings["features"].split(","))
        spans = int(settings["width"]) // self.span_width
        self.lstm = nn.LSTM(self.span_width, HIDDEN, batch_first=True)
        self.head = perceptron(HIDDEN + self.span_width + spans, 64, (1 + 2 * KNOTS) * CHAINS)
        # A logit follows a quadratic Bezier curve over three of the knots. The other adjusts only the first packet.
        late = torch.arange(HORIZON) / (torch.arange(HORIZON) + 12)
        basis = torch.stack([torch.arange(HORIZON) == 0, (1 - late) ** 2, 2 * late * (1 - late), late**2], dim=1)
        self.register_buffer("basis", basis, persistent=False)
        # The chains start out different from each other, ranging from a calm link to a dead one.
        onset = torch.linspace(-7, 0, CHAINS)
        persistence = torch.linspace(-1, 2, CHAINS)
        first_packet_knot = torch.cat([onset + 7, persistence]) / 2
        curve_knot = torch.cat([onset, persistence])
        knots = torch.stack([first_packet_knot, curve_knot, curve_knot, curve_knot])
        self.start = nn.Parameter(torch.cat([torch.zeros(CHAINS), knots.flatten()]))

    def logits(self, features: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Returns the logits of the chains' weights, and those of their onset and persistence for `length` packets."""
        spans = features.reshape(-1, features.shape[1] // self.span_width, self.span_width)
        _, (final_state, _) = self.lstm(spans)
        # The head also sees each span's loss rate, because an LSTM is poor at remembering exactly when a loss happened.
        raw = self.head(torch.cat([final_state[0], spans[:, -1], spans[:, :, LOSS_RATE]], dim=1)) + self.start
        return raw[:, :CHAINS], self.basis[:length] @ raw[:, CHAINS:].reshape(-1, KNOTS, 2 * CHAINS)

    def forward(self, features: Tensor) -> Tensor:
        weights, loss_logits = self.logits(features, HORIZON)
        return torch.cat([weights.softmax(1), loss_logits.sigmoid().flatten(1)], dim=1)

    def loss(self, tensors: Tensors) -> Tensor:
        """Returns the negative log-likelihood of the packets that came next, scaled to USUAL_LENGTH packets."""
        rows = draw_rows(tensors, BATCH)
        length = LENGTHS[int(torch.randint(len(LENGTHS), ()))]
        weights, loss_logits = self.logits(tensors["features"][rows], length)
        lost = tensors["future"][rows, :length, None].float()
        follows_loss = functional.pad(lost, (0, 0, 1, -1)) > 0
        logit = torch.where(follows_loss, loss_logits[..., CHAINS:], loss_logits[..., :CHAINS])
        chain_log_likelihoods = functional.logsigmoid(logit * (2 * lost - 1)).sum(1)
        return -(weights.log_softmax(1) + chain_log_likelihoods).logsumexp(1).mean() * USUAL_LENGTH / length


class DeepRs(Network):
    """The paper's model. From five blocks it predicts each packet of a later block, and outputs the expected losses."""

    learning_rate = 0.01
    BLOCK = 6

    def __init__(self, _settings: dict[str, str]) -> None:
        super().__init__()
        self.lstm = nn.LSTM(self.BLOCK, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, self.BLOCK)

    def pattern(self, features: Tensor) -> Tensor:
        _, (final_state, _) = self.lstm(features.reshape(-1, 5, self.BLOCK))
        logits: Tensor = self.head(final_state[0])
        return logits

    def forward(self, features: Tensor) -> Tensor:
        return self.pattern(features).sigmoid().sum(1, keepdim=True)

    def loss(self, tensors: Tensors) -> Tensor:
        rows = draw_rows(tensors, BATCH)
        logits = self.pattern(tensors["features"][rows])
        lost = tensors["future"][rows].float()
        return functional.binary_cross_entropy_with_logits(logits, lost)
