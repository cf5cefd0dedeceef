"""The tracker's model, after the GELS paper.

Graph attention summarises a viewer's links. From that summary an actor scores the candidate peers, a critic values
them, and a third head forecasts the viewer's next label.

functions/retrain/src/tracker/replay_buffer.rs writes the tensors. `features` has a row for each decision. The others
have a row for each transition from one decision to the next:

- `transitions` holds the two decisions' rows in `features`, the label that followed, and the transition's weight.
- `chosen` says which candidates were chosen.
- `rewards` holds the reward of the link to each candidate.
- `next_places` holds each linked peer's place among the next decision's candidates, or -1.
"""

import torch
from network import Network, Tensors, perceptron
from torch import Tensor, nn
from torch.nn import functional

LINKS = 8
CANDIDATES = 32
LABELS = 5
HIDDEN = 32
BATCH = 256
DISCOUNT = 0.5
# The actor learns to choose each candidate in proportion to its value raised to this power.
GREED = 5.0
# Adding this to the score of a link or candidate that is only padding removes it from a softmax.
ABSENT = -1e4


class Gels(Network):
    learning_rate = 0.006

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__()
        kinds = [name.partition(".")[0] for name in settings["features"].split(",")]
        self.widths = [kinds.count(kind) for kind in ("viewer", "link", "candidate")]
        viewer_width, link_width, candidate_width = self.widths
        self.viewer = nn.Linear(viewer_width, HIDDEN)
        self.link = nn.Linear(link_width, HIDDEN)
        self.candidate = nn.Linear(candidate_width, HIDDEN)
        self.attend_viewer = nn.Linear(HIDDEN, 1)
        self.attend_link = nn.Linear(HIDDEN, 1)
        self.context = nn.Linear(HIDDEN, HIDDEN)
        self.actor = perceptron(HIDDEN, HIDDEN, 1)
        self.critic = perceptron(HIDDEN, HIDDEN, 1)
        self.forecast = nn.Sequential(
            perceptron(2 * HIDDEN + viewer_width, 64, 64), nn.ReLU(), nn.Linear(64, LABELS)
        )

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the viewer's state, an embedding of that state with each candidate, and a mask to add to scores."""
        viewer_width, link_width, candidate_width = self.widths
        links_end = viewer_width + LINKS * link_width
        viewer = features[:, :viewer_width]
        links = features[:, viewer_width:links_end].reshape(-1, LINKS, link_width)
        candidates = features[:, links_end:].reshape(-1, CANDIDATES, candidate_width)
        viewer_embedding = self.viewer(viewer)
        link_embeddings = self.link(links).relu()
        present = links[..., :1]
        qoe = links[..., 1:2]
        attention = (
            4 * qoe * (self.attend_viewer(viewer_embedding)[:, None] + self.attend_link(link_embeddings))
        ).relu()
        weights = (attention + ABSENT * (1 - present)).softmax(1) * present
        state = (viewer_embedding + (weights * link_embeddings).sum(1)).relu()
        pairs = (self.candidate(candidates) + self.context(state)[:, None]).relu()
        return torch.cat([state, viewer], dim=1), pairs, ABSENT * (1 - candidates[..., 0])

    def decide(self, state: Tensor, pairs: Tensor, absent: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each candidate's score, and the logits of the next label."""
        scores = self.actor(pairs)[..., 0] + absent
        # The forecast depends on which candidates are likely to be chosen.
        likely = ((scores.detach() / 2).softmax(1)[..., None] * pairs).sum(1)
        return scores, self.forecast(torch.cat([state, likely], dim=1))

    def forward(self, features: Tensor) -> Tensor:
        scores, labels = self.decide(*self.encode(features))
        return torch.cat([scores, labels.softmax(1)], dim=1)

    def loss(self, tensors: Tensors) -> Tensor:
        transitions = tensors["transitions"]
        rows = torch.randint(len(transitions), (BATCH,), device=transitions.device)
        before, after, label, weight = transitions[rows].unbind(1)
        chosen = tensors["chosen"][rows]
        rewards = tensors["rewards"][rows]
        next_places = tensors["next_places"][rows].long()
        state, pairs, absent = self.encode(tensors["features"][before.long()])

        # A link's value is a discounted mean of its rewards, so it lies between 0 and 1. A dropped link earns no more.
        with torch.no_grad():
            _, next_pairs, _ = self.encode(tensors["features"][after.long()])
            next_values = self.critic(next_pairs)[..., 0].sigmoid().gather(1, next_places.clamp(min=0))
            target = (1 - DISCOUNT) * rewards + DISCOUNT * next_values * (next_places >= 0)
        values = self.critic(pairs)[..., 0]
        critic = (functional.binary_cross_entropy_with_logits(values, target, reduction="none") * chosen).sum(1)

        # The actor learns the critic's whole ranking, because a viewer connects to several candidates.
        scores, labels = self.decide(state, pairs, absent)
        miss = (scores - absent) / GREED - functional.logsigmoid(values.detach())
        actor = (miss**2 * (absent == 0)).mean(1)
        forecast = functional.cross_entropy(labels, label.long(), reduction="none")
        return (weight * (2 * critic + actor + forecast)).sum() / weight.sum()
