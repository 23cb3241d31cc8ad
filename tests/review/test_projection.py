import numpy as np
import pytest
from scipy.spatial import KDTree

from sncd_nb.review.projection import MAP_SIZE, compute_map


@pytest.mark.parametrize("sample_count", [200, 3000])
def test_map_neighbors_share_their_class(sample_count):
    generator = np.random.default_rng(0)
    labels = np.arange(sample_count) % 20
    features = generator.normal(size=(20, 64))[labels] + 0.7 * generator.normal(size=(sample_count, 64))
    coordinates = compute_map(features)
    neighbors = KDTree(coordinates).query(coordinates, k=6)[1][:, 1:]
    assert (labels[neighbors] == labels[:, None]).mean() > 0.95


@pytest.mark.parametrize("features", [np.ones((1, 4)), np.eye(2), np.ones((30, 4)), np.arange(9.0)[:, None]])
def test_degenerate_features_give_valid_coordinates(features):
    with np.errstate(invalid="raise", divide="raise"):
        coordinates = compute_map(features)
    assert coordinates.shape == (len(features), 2)
    assert 0 <= coordinates.min() <= coordinates.max() <= MAP_SIZE
