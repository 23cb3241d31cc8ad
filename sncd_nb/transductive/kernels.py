"""Kernel ridge regression in the Nyström approximation, with exact leave-one-out predictions."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .config import EngineConfig
from .neighbors import CHUNK_SIZE, sample_indices

JITTER = 1e-3
"""Added to the diagonal of a kernel matrix, so that duplicate landmarks leave it positive definite."""

MAX_BASIS_SIZE = 2**29
"""Maximum number of entries in `KernelRidge.basis` (2 GB). Beyond half a million samples it lowers the rank."""


def compute_kernel(first: Tensor, second: Tensor, gamma: float) -> Tensor:
    """Return the (first_count, second_count) Gaussian kernel of unit vectors, `exp(gamma * (cosine - 1))`.

    Args:
        first: (first_count, feature_dim) unit vectors.
        second: (second_count, feature_dim) unit vectors.
        gamma: Inverse of the squared bandwidth.
    """
    return (first @ second.T).sub_(1).mul_(gamma).exp_()


def compute_inverse_root(matrix: Tensor, diagonal: float) -> Tensor:
    """Return a matrix `R` such that `R @ R.T` is the inverse of `matrix + diagonal * I`.

    Args:
        matrix: (size, size) positive semidefinite matrix.
        diagonal: Positive value to add to its diagonal.
    """
    identity = torch.eye(len(matrix))
    factor = torch.linalg.cholesky(matrix.double() + diagonal * identity).float()
    return torch.linalg.solve_triangular(factor, identity, upper=False).T


@dataclass(frozen=True)
class KernelExpansion:
    """A function that is a weighted sum of kernels.

    Attributes:
        landmarks: (landmark_count, feature_dim) centers of the kernels.
        weights: (landmark_count, value_dim) weight of each kernel.
    """

    landmarks: Tensor
    weights: Tensor

    def evaluate(self, features: Tensor, gamma: float) -> Tensor:
        """Return the (sample_count, value_dim) values of the function.

        Args:
            features: (sample_count, feature_dim) unit vectors.
            gamma: The kernel's parameter.
        """
        chunks = features.split(CHUNK_SIZE)
        return torch.cat([compute_kernel(chunk, self.landmarks, gamma) @ self.weights for chunk in chunks])


@dataclass(frozen=True)
class KernelRidge:
    """Kernel ridge regression on fixed inputs, for any targets. Its hat matrix is `basis @ basis.T`.

    Attributes:
        landmarks: (landmark_count, feature_dim) samples that span the approximation.
        transform: (landmark_count, landmark_count) map from kernel values to rows of `basis`.
        basis: (sample_count, landmark_count) factor of the hat matrix.
        leverage: (sample_count, 1) diagonal of the hat matrix.
    """

    landmarks: Tensor
    transform: Tensor
    basis: Tensor
    leverage: Tensor

    @classmethod
    def fit(cls, features: Tensor, config: EngineConfig, regularization: float = 1.0) -> Self:
        """Factor the hat matrix. The result is exact for up to `config.landmark_count` samples.

        Args:
            features: (sample_count, feature_dim) unit vectors.
            config: Supplies `kernel_gamma` and `landmark_count`.
            regularization: Weight of the squared norm of the function; the kernel's own variance is 1.
        """
        landmark_count = min(config.landmark_count, MAX_BASIS_SIZE // len(features))
        landmarks = features[sample_indices(len(features), landmark_count)]
        whitening = compute_inverse_root(compute_kernel(landmarks, landmarks, config.kernel_gamma), JITTER)
        basis = torch.empty(len(features), len(landmarks))  # The largest tensor of a fit, so it is updated in place.
        for chunk, rows in zip(features.split(CHUNK_SIZE), basis.split(CHUNK_SIZE)):
            rows.copy_(compute_kernel(chunk, landmarks, config.kernel_gamma) @ whitening)
        shrinkage = compute_inverse_root(basis.T @ basis, regularization)
        for rows in basis.split(CHUNK_SIZE):
            rows.copy_(rows @ shrinkage)
        leverage = torch.linalg.vector_norm(basis, dim=1, keepdim=True).square()
        return cls(landmarks, whitening @ shrinkage, basis, leverage)

    def solve(self, targets: Tensor) -> KernelExpansion:
        """Return the regression function.

        Args:
            targets: (sample_count, value_dim) values to fit.
        """
        return KernelExpansion(self.landmarks, self.transform @ (self.basis.T @ targets))

    def predict_leave_one_out(self, targets: Tensor) -> Tensor:
        """Predict each sample's target from all the other samples.

        Args:
            targets: (sample_count, value_dim) values to fit.
        """
        fitted = self.basis @ (self.basis.T @ targets)
        return (fitted - self.leverage * targets) / (1 - self.leverage)
