"""Graph attention over a viewer's links, an actor that scores candidates, a critic, and a forecast of the next label.

`features` holds states. Each row of the other tensors is a transition between two of them, as
functions/retrain/src/tracker/replay.rs writes it.
"""

import torch
from network import Network, Tensors, perceptron
from torch import Tensor, nn
from torch.nn import functional

LINKS, CANDIDATES, LABELS, HIDDEN = 8, 32, 5, 32
DISCOUNT = 0.5
# The actor is drawn towards choosing each candidate in proportion to this power of its value.
GREED = 8.0
ABSENT = -1e4


class Gels(Network):
    learning_rate = 0.006

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__()
        kinds = [name.partition(".")[0] for name in settings["features"].split(",")]
        self.widths = [kinds.count(kind) for kind in ("viewer", "link", "candidate")]
        self.viewer, self.link, self.candidate = (nn.Linear(width, HIDDEN) for width in self.widths)
        self.attend_viewer, self.attend_link = nn.Linear(HIDDEN, 1), nn.Linear(HIDDEN, 1)
        self.context = nn.Linear(HIDDEN, HIDDEN)
        self.actor, self.critic = perceptron(HIDDEN, HIDDEN, 1), perceptron(HIDDEN, HIDDEN, 1)
        self.forecast = nn.Sequential(
            perceptron(2 * HIDDEN + self.widths[0], 64, 64), nn.ReLU(), nn.Linear(64, LABELS)
        )

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The viewer's state, that state paired with each candidate, and what to add to an absent one's score."""
        of_viewer, of_link, of_candidate = self.widths
        viewer = features[:, :of_viewer]
        links = features[:, of_viewer : of_viewer + LINKS * of_link].reshape(-1, LINKS, of_link)
        candidates = features[:, of_viewer + LINKS * of_link :].reshape(-1, CANDIDATES, of_candidate)
        own, others, present, qoe = self.viewer(viewer), self.link(links).relu(), links[..., :1], links[..., 1:2]
        attention = (4 * qoe * (self.attend_viewer(own)[:, None] + self.attend_link(others))).relu()
        weights = (attention + ABSENT * (1 - present)).softmax(1) * present
        state = (own + (weights * others).sum(1)).relu()
        pairs = (self.candidate(candidates) + self.context(state)[:, None]).relu()
        return torch.cat([state, viewer], dim=1), pairs, ABSENT * (1 - candidates[..., 0])

    def decide(self, state: Tensor, pairs: Tensor, absent: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.actor(pairs)[..., 0] + absent
        likely = ((scores.detach() / 2).softmax(1)[..., None] * pairs).sum(1)
        return scores, self.forecast(torch.cat([state, likely], dim=1))

    def forward(self, features: Tensor) -> Tensor:
        scores, labels = self.decide(*self.encode(features))
        return torch.cat([scores, labels.softmax(1)], dim=1)

    def loss(self, tensors: Tensors) -> Tensor:
        rows = torch.randint(len(tensors["steps"]), (256,), device=tensors["steps"].device)
        before, after, label, weight = tensors["steps"][rows].unbind(1)
        chosen, rewards, places = tensors["chosen"][rows], tensors["rewards"][rows], tensors["places"][rows].long()
        state, pairs, absent = self.encode(tensors["features"][before.long()])

        # A link's value is a discounted mean of its QoE, so it lies between 0 and 1. It ends with the link.
        with torch.no_grad():
            later = self.critic(self.encode(tensors["features"][after.long()])[1])[..., 0].sigmoid()
            target = (1 - DISCOUNT) * rewards + DISCOUNT * later.gather(1, places.clamp(min=0)) * (places >= 0)
        values = self.critic(pairs)[..., 0]
        critic = (functional.binary_cross_entropy_with_logits(values, target, reduction="none") * chosen).sum(1)

        # The actor learns the critic's whole order, since a viewer takes several candidates and not just the best.
        scores, labels = self.decide(state, pairs, absent)
        miss = (scores - absent) / GREED - functional.logsigmoid(values.detach())
        actor = (miss**2 * (absent == 0)).mean(1)
        forecast = functional.cross_entropy(labels, label.long(), reduction="none")
        return (weight * (2 * critic + actor + forecast)).sum() / weight.sum()
