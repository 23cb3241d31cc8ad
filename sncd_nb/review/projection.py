"""The 2-D map: landmark t-SNE (van der Maaten and Hinton 2008)."""

# Every run renders a report, so the map must cost a fraction of a second. Exact t-SNE embeds a few hundred landmarks,
# and the other samples are interpolated between their nearest landmarks.

import numpy as np

MAP_SIZE = 4095
_LANDMARK_COUNT = 500
_PCA_DIM = 50
_PERPLEXITY = 15.0
_ITERATION_COUNT = 250
_EXAGGERATED_ITERATION_COUNT = 60
_NEIGHBOR_COUNT = 6
_RESIDUAL_SCALE = 0.03
_CHUNK_SIZE = 4096


def _compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distances = (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
    return np.maximum(distances, 0)


def _compute_affinities(points: np.ndarray) -> np.ndarray:
    """Symmetric Gaussian affinities, with each row's precision found by bisection on the perplexity."""
    distances = _compute_squared_distances(points, points)
    off_diagonal = 1 - np.eye(len(points), dtype=np.float32)
    distances = np.maximum(distances - np.partition(distances, 1, axis=1)[:, 1:2], 0)
    distances /= distances.mean() + 1e-12
    target_entropy = np.log(min(_PERPLEXITY, len(points) / 3))
    log_precision = np.zeros((len(points), 1), np.float32)
    for step in 8 * 0.5 ** np.arange(14, dtype=np.float32):
        logits = np.maximum(-distances * np.exp(log_precision), -50)
        weights = np.exp(logits) * off_diagonal
        total = weights.sum(1, keepdims=True)
        probabilities = weights / total
        entropy = np.log(total) - (probabilities * logits).sum(1, keepdims=True)
        log_precision += step * np.sign(entropy - target_entropy)
    return (probabilities + probabilities.T) / (2 * len(points))


def _run_tsne(points: np.ndarray) -> np.ndarray:
    """Embed (landmark_count, pca_dim) points by gradient descent, from their first two principal components."""
    affinities = _compute_affinities(points)
    positions = 0.01 * points[:, :2] / (points[:, 0].std() + 1e-12)
    velocity = np.zeros_like(positions)
    for iteration in range(_ITERATION_COUNT):
        exaggeration = 4 if iteration < _EXAGGERATED_ITERATION_COUNT else 1
        kernel = 1 / (1 + _compute_squared_distances(positions, positions))
        np.fill_diagonal(kernel, 0)
        forces = (exaggeration * affinities - kernel / kernel.sum()) * kernel
        gradient = forces.sum(1)[:, None] * positions - forces @ positions
        velocity = 0.8 * velocity - len(points) / exaggeration * gradient
        positions = positions + velocity
    return positions


def _interpolate_positions(points: np.ndarray, landmarks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Average the positions of each point's nearest landmarks, except those far from the nearest on the map."""
    distances = _compute_squared_distances(points, landmarks)
    neighbors = np.argpartition(distances, range(_NEIGHBOR_COUNT), axis=1)[:, :_NEIGHBOR_COUNT]
    distances = np.take_along_axis(distances, neighbors, axis=1)
    relative_distances = (distances - distances[:, :1]) / (distances[:, -1:] - distances[:, :1] + 1e-12)
    offsets = positions[neighbors] - positions[neighbors[:, :1]]
    weights = np.exp(-relative_distances - (offsets**2).sum(2) / (0.05 * positions.var() + 1e-12))
    interpolated = (weights[:, :, None] * positions[neighbors]).sum(1) / weights.sum(1, keepdims=True)
    # Without its residual along the first two principal axes, a tight cluster would collapse into one dot.
    residuals = points[:, :2] - landmarks[neighbors[:, 0], :2]
    return interpolated + _RESIDUAL_SCALE * positions.std() * residuals / (residuals.std() + 1e-12)


def compute_map(features: np.ndarray) -> np.ndarray:
    """Project features to two dimensions, so that similar samples are close. The result is deterministic.

    Args:
        features: (sample_count, feature_dim) features, compared by Euclidean distance.

    Returns:
        (sample_count, 2) integer coordinates in [0, MAP_SIZE].
    """
    features = np.asarray(features, np.float32)
    landmark_indices = np.random.default_rng(0).permutation(len(features))[:_LANDMARK_COUNT]
    mean = features[landmark_indices].mean(0)
    centered = features[landmark_indices] - mean
    # The eigenvectors of the Gram matrix give the principal axes without an SVD of the wide matrix.
    axes = centered.T @ np.linalg.eigh(centered @ centered.T)[1][:, ::-1][:, :_PCA_DIM]
    axes /= np.linalg.norm(axes, axis=0) + 1e-12
    axes[:, features.shape[1] :] = 0
    points = np.pad(features @ axes - mean @ axes, ((0, 0), (0, 1)))
    positions = points[:, :2].copy()
    if len(features) > _NEIGHBOR_COUNT:
        landmarks = points[landmark_indices]
        landmark_positions = _run_tsne(landmarks)
        for start in range(0, len(points), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            positions[chunk] = _interpolate_positions(points[chunk], landmarks, landmark_positions)
        positions[landmark_indices] = landmark_positions
    positions -= positions.min(0)
    return (positions / (positions.max(0) + 1e-12) * MAP_SIZE).round().astype(int)
