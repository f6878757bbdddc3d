"""The classic label models. Votes are class codes, and -1 abstains.

A model is a table of p(outcome | class) by (source, outcome, class), whose last outcome is to
abstain, so that a vote of -1 indexes it.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from reference_torch.descent import Training, descend


def one_hot(votes: Tensor, like: Tensor) -> Tensor:
    """Votes by (row, source, class). `like` has one entry for each class, and sets the dtype."""
    return (votes[:, :, None] == torch.arange(len(like), device=like.device)).to(like.dtype)


def majority_vote(votes: Tensor, prior: Tensor) -> Tensor:
    tally = one_hot(votes, prior).sum(1)
    total = tally.sum(1, keepdim=True)
    return torch.where(total > 0, tally / total, prior)


def coin_confusion(accuracy: Tensor, k: int) -> Tensor:
    eye, right = torch.eye(k).to(accuracy), accuracy[:, None, None]
    return eye * right + (1 - eye) * (1 - right) / (k - 1)


def outcome_table(coverage: Tensor, confusion: Tensor) -> Tensor:
    """`coverage` is by (source, class), or by (source, 1)."""
    coverage = coverage[:, None].expand(-1, 1, confusion.shape[2])
    return torch.cat([coverage * confusion, 1 - coverage], dim=1)


def one_coin(coverage: Tensor, accuracy: Tensor, k: int) -> Tensor:
    return outcome_table(coverage[:, None], coin_confusion(accuracy, k))


def log_joint(table: Tensor, prior: Tensor, votes: Tensor) -> Tensor:
    sources = torch.arange(len(table), device=votes.device)
    return prior.log() + table.log()[sources, votes.long()].sum(1)


def log_likelihood(table: Tensor, prior: Tensor, votes: Tensor) -> Tensor:
    return log_joint(table, prior, votes).logsumexp(1)


def posterior(table: Tensor, prior: Tensor, votes: Tensor) -> Tensor:
    return log_joint(table, prior, votes).softmax(1)


def class_shares(rows: Tensor) -> Tensor:
    return (rows + 1 / len(rows)) / (rows.sum() + 1)


def coverage_of(joint: Tensor, rows: Tensor) -> Tensor:
    """`joint` counts votes by (source, class voted, true class), and `rows` rows by class."""
    return (joint.sum((1, 2)) + 0.5) / (rows.sum() + 1)


def one_coin_step(joint: Tensor, rows: Tensor) -> Tensor:
    right = torch.einsum("jcc->j", joint) + (1 + 1 / len(rows)) / 2
    return one_coin(coverage_of(joint, rows), right / (joint.sum((1, 2)) + 1), len(rows))


def dawid_skene_step(joint: Tensor, rows: Tensor, silence: bool = False) -> Tensor:
    guess = coin_confusion(torch.full_like(joint[:, 0, 0], (1 + 1 / len(rows)) / 2), len(rows))
    coverage = coverage_of(joint, rows)[:, None]
    if silence:
        coverage = (joint.sum(1) + coverage) / (rows + 1)
    return outcome_table(coverage, (joint + guess) / (joint.sum(1, keepdim=True) + 1))


def em(
    step: Callable[[Tensor, Tensor], Tensor], votes: Tensor, weights: Tensor, k: int, steps: int
) -> Tensor:
    """The posterior after plain EM from the majority vote, with a learned class prior."""
    even = weights.new_full((k,), 1 / k)
    beliefs = majority_vote(votes, even)
    for _ in range(steps):
        joint = torch.einsum("n,njc,ny->jcy", weights, one_hot(votes, even), beliefs)
        rows = weights @ beliefs
        beliefs = posterior(step(joint, rows), class_shares(rows), votes)
    return beliefs


def triplet_accuracy(votes: Tensor, weights: Tensor, k: int) -> Tensor:
    """For sources that all beat chance."""
    voted, sources = (votes >= 0).to(weights), range(votes.shape[1])
    marks = one_hot(votes, weights.new_ones(k))
    both = torch.einsum("n,ni,nj->ij", weights, voted, voted)
    rate = (torch.einsum("n,nic,njc->ij", weights, marks, marks) / both - 1 / k) / (1 - 1 / k)
    above, below = torch.zeros_like(both[0]), torch.zeros_like(both[0])
    for a, b, c in itertools.permutations(sources, 3):
        overlap = both[a, b] * both[a, c] * both[b, c]
        above[a] += overlap * rate[a, b] * rate[a, c] * rate[b, c]
        below[a] += overlap * rate[b, c] ** 2
    skill = (above / below).clamp(1e-8, 0.99**2).sqrt()
    return skill + (1 - skill) / k


def train_one_coin(
    logits: Sequence[Tensor],
    votes: Tensor,
    prior: Tensor,
    make_optimizer: Callable[[list[Tensor]], torch.optim.Optimizer],
    epochs: Iterable[Sequence[Tensor]],
    patience: int = 10,
) -> Training:
    """Minibatch descent on the logits of coverage and accuracy."""

    def row_loss(logits: Sequence[Tensor], votes: Tensor) -> Tensor:
        table = one_coin(logits[0].sigmoid(), logits[1].sigmoid(), len(prior))
        return -log_likelihood(table, prior, votes)

    rows = ([votes], prior.new_ones(len(votes)))
    return descend(row_loss, logits, make_optimizer, rows, epochs, patience=patience)
