import torch
import torch.nn.functional as F

from helpers.blobs import draw_gaussians, draw_samples
from sncd_nb.transductive import neighbors
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.neighbors import build_graph, diffuse, find_neighbors, select_seeds


def test_sample_is_not_its_own_neighbor_even_among_duplicates():
    found = find_neighbors(torch.ones(6, 4) / 2, 3)
    assert found.indices.shape == (6, 3)
    assert (found.indices != torch.arange(6)[:, None]).all()


def test_every_sample_of_a_large_set_is_a_candidate():
    originals = F.normalize(torch.randn(5100, 16, generator=torch.Generator().manual_seed(0)), dim=1)
    found = find_neighbors(originals.repeat(2, 1), 1)
    assert found.indices[:, 0].equal(torch.arange(10_200).roll(5100))


def test_approximate_index_finds_most_exact_neighbors(monkeypatch):
    features = F.normalize(draw_gaussians([50] * 40)[0], dim=1)
    expected = find_neighbors(features, 5).indices
    monkeypatch.setattr(neighbors, "MAX_EXACT_PAIR_COUNT", 0)
    found = find_neighbors(features, 5).indices
    assert (found[:, :, None] == expected[:, None]).any(2).float().mean() > 0.95


def test_diffusion_converges_to_personalized_pagerank():
    features = draw_samples([10, 10])[0]
    config = EngineConfig(iteration_count=150)
    graph = build_graph(features, config)
    transition = graph.average(torch.eye(20))
    expected = torch.linalg.solve(torch.eye(20) - 0.9 * transition, 0.1 * features)
    torch.testing.assert_close(diffuse(features, graph, config), expected, atol=1e-4, rtol=0)


def test_diffusion_keeps_values_of_unrelated_samples():
    config = EngineConfig()
    diffused = diffuse(torch.eye(5), build_graph(torch.eye(5), config), config)
    torch.testing.assert_close(diffused, torch.eye(5), atol=1e-3, rtol=0)


def test_seeds_are_distinct_and_reach_small_clusters():
    features, classes = draw_samples([300, 300, 10])
    seeds = select_seeds(features, 32)
    assert len(seeds.unique()) == 32
    assert classes[seeds].unique().tolist() == [0, 1, 2]
