"""The practice functions of assignment 9: naive reference solutions, test inputs, and common mistakes."""

import torch
import torch.nn.functional as F
from torch import Tensor, randn

from ...encoder import cosine
from ..questions import Exercise
from .inputs import draw_probabilities


def _select_neighbors(similarities: Tensor, neighbor_count: int, includes_self: bool = False) -> Tensor:
    if not includes_self:
        similarities = similarities.clone().fill_diagonal_(-torch.inf)
    return torch.zeros_like(similarities).scatter(1, similarities.topk(neighbor_count).indices, 1)


def _symmetrize(adjacency: Tensor) -> Tensor:
    return adjacency.maximum(adjacency.T)


def build_knn_graph(features: Tensor, neighbor_count: int) -> Tensor:
    """Connect two samples if either is among the other's nearest neighbors by cosine similarity.

    Args:
        features: (sample, dim) features.
        neighbor_count: Neighbors of each sample, itself excluded.

    Returns:
        (sample, sample) symmetric adjacency matrix of zeros and ones.
    """
    return _symmetrize(_select_neighbors(cosine(features, features), neighbor_count))


def _solve_laplacian_system(laplacian: Tensor, labels: Tensor, weight: float) -> Tensor:
    return torch.linalg.solve(torch.eye(len(labels)) + weight * laplacian, labels)


def solve_label_propagation(adjacency: Tensor, labels: Tensor, weight: float) -> Tensor:
    """Minimize the squared error to the labels plus `weight` times the graph's Dirichlet energy.

    Args:
        adjacency: (sample, sample) symmetric edge weights.
        labels: (sample, class) one-hot rows, or zeros for unlabeled samples.
        weight: Weight of the smoothness term.

    Returns:
        (sample, class) scores.
    """
    return _solve_laplacian_system(adjacency.sum(1).diag() - adjacency, labels, weight)


def _solve_ridge(kernel: Tensor, targets: Tensor, regularization: float) -> Tensor:
    return torch.linalg.solve(kernel + regularization * torch.eye(len(kernel)), targets)


def predict_held_out(kernel: Tensor, targets: Tensor, regularization: float) -> Tensor:
    """Predict each sample by kernel ridge regression on all the others, by refitting for each sample.

    Args:
        kernel: (sample, sample) positive semidefinite matrix.
        targets: (sample, class) regression targets.
        regularization: The ridge penalty.

    Returns:
        (sample, class) leave-one-out predictions.
    """
    predictions = []
    for index in range(len(kernel)):
        is_other = torch.arange(len(kernel)) != index
        coefficients = _solve_ridge(kernel[is_other][:, is_other], targets[is_other], regularization)
        predictions.append(kernel[index, is_other] @ coefficients)
    return torch.stack(predictions)


def draw_graph(sample_count: int, class_count: int, is_dense: bool = True) -> tuple[Tensor, Tensor]:
    """Draw a graph with two labeled samples of each class.

    Args:
        sample_count: The number of nodes.
        class_count: The number of classes.
        is_dense: Whether every pair has a positive weight. Otherwise it is a 2-nearest-neighbor graph.

    Returns:
        The adjacency matrix (sample, sample) and the labels (sample, class), with zeros for unlabeled samples.
    """
    features = randn(sample_count, 3)
    if is_dense:
        adjacency = (2 * (cosine(features, features) - 1)).exp().fill_diagonal_(0)
    else:
        adjacency = build_knn_graph(features, 2)
    labels = F.pad(torch.eye(class_count).repeat(2, 1), (0, 0, 0, sample_count - 2 * class_count))
    return adjacency, labels[torch.randperm(sample_count)]


def _draw_regression(sample_count: int, regularization: float) -> tuple[Tensor, Tensor, float]:
    features = randn(sample_count, 4)
    return (1.5 * (cosine(features, features) - 1)).exp(), draw_probabilities(sample_count, 3), regularization


def _subtract_own_contribution(kernel: Tensor, targets: Tensor, regularization: float) -> Tensor:
    hat_matrix = _solve_ridge(kernel, kernel, regularization)
    return hat_matrix @ targets - hat_matrix.diag()[:, None] * targets


EXERCISES = [
    Exercise(
        build_knn_graph,
        {"one neighbor": lambda: (randn(10, 4), 1), "several neighbors": lambda: (randn(16, 4), 3)},
        {
            "The graph is directed. Add the edge in both directions.": lambda x, k: _select_neighbors(cosine(x, x), k),
            "Each sample is its own nearest neighbor. Exclude the diagonal.": lambda x, k: _symmetrize(
                _select_neighbors(cosine(x, x), k, includes_self=True)
            ),
            "The neighbors are chosen by dot product. Use the cosine.": lambda x, k: _symmetrize(
                _select_neighbors(x @ x.T, k)
            ),
            "Mutual neighbors have the weight 2. Every edge has the weight 1.": lambda x, k: (
                _select_neighbors(cosine(x, x), k) + _select_neighbors(cosine(x, x), k).T
            ),
        },
    ),
    Exercise(
        solve_label_propagation,
        {
            "a sparse graph": lambda: (*draw_graph(12, 2, is_dense=False), 0.7),
            "weighted edges": lambda: (*draw_graph(12, 3), 0.3),
        },
        {
            "The smoothness term is doubled: the sum runs over each pair once.": lambda W, Y, weight: (
                solve_label_propagation(W, Y, 2 * weight)
            ),
            "`weight` is ignored.": lambda W, Y, weight: solve_label_propagation(W, Y, 1),
            "The Laplacian's sign is flipped: it is D - W.": lambda W, Y, weight: solve_label_propagation(
                W, Y, -weight
            ),
            "The degrees are missing from the Laplacian.": lambda W, Y, weight: _solve_laplacian_system(-W, Y, weight),
        },
    ),
    Exercise(
        predict_held_out,
        {
            "strong regularization": lambda: _draw_regression(10, 2.0),
            "weak regularization": lambda: _draw_regression(14, 0.2),
        },
        {
            "This is the in-sample fit: each prediction still uses its own target.": lambda K, Y, penalty: (
                K @ _solve_ridge(K, Y, penalty)
            ),
            "The own target is removed, but the rest is not divided by 1 - H_ii.": _subtract_own_contribution,
            "These are the leave-one-out residuals. Return the predictions.": lambda K, Y, penalty: (
                Y - predict_held_out(K, Y, penalty)
            ),
            "`regularization` is ignored.": lambda K, Y, penalty: predict_held_out(K, Y, 1),
        },
    ),
]
