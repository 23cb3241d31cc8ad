"""A user's own scorer, clusterer, backbone or namer is always called, and recorded."""

import pytest
import torch
from torch import nn

from helpers.runs import get_predicted_names, is_all_correct
from helpers.synthetic import NOVEL_NAMES, create_swatch, encode_color
from sncd_nb import InputError, discover, load
from sncd_nb.runs.namers import Namer, VisionNamer


class MeanColor(nn.Module):
    def __init__(self, frequency=2.0):
        super().__init__()
        self.register_buffer("frequency", torch.tensor(frequency))

    def forward(self, images):
        return encode_color(255 * images.float().mean((2, 3)).cpu(), float(self.frequency))


def score_first_class(scorer_input):
    logits = torch.zeros(len(scorer_input.features), scorer_input.label_set.class_count)
    logits[:, 0] = 100
    return logits


def cluster_by_parity(features):
    return torch.arange(len(features)) % 2


def name_by_next_color(namer, clustered):
    """Gives each cluster a wrong name on purpose, which no built-in namer would."""
    name_indices = []
    for cluster in clustered.cluster_indices.unique():
        path = clustered.images.ids[int((clustered.cluster_indices == cluster).nonzero()[0])]
        name_indices.append((namer.novel_names.index(path.split("/")[0]) + 1) % 3)
    return torch.tensor(name_indices), torch.ones(len(name_indices))


def test_scorer_replaces_zero_shot_prior(synthetic_dataset):
    result = discover(None, "new", NOVEL_NAMES, scorer=score_first_class, closed=True)
    assert set(result.predictions.name) == {"blue"}
    assert result.manifest.stages == {"scorer": "score_first_class"}


def test_clusterer_gives_cluster_column(synthetic_dataset):
    result = discover(None, "new", NOVEL_NAMES, clusterer=cluster_by_parity)
    assert result.predictions.cluster.value_counts().tolist() == [18, 18]
    assert result.manifest.stages == {"clusterer": "cluster_by_parity"}


def test_backbone_module_replaces_default_backbone(synthetic_dataset):
    assert is_all_correct(discover("known", "new", NOVEL_NAMES, backbone=MeanColor()))
    assert not synthetic_dataset.encoder_calls["image_encoder"]


def test_loaded_run_predicts_only_with_same_backbone(synthetic_dataset):
    discover(**synthetic_dataset.options, backbone=MeanColor())
    image = create_swatch("red", 99)
    assert load("run", backbone=MeanColor()).predict(image).name[0] == "red"
    with pytest.raises(InputError, match=r"your own backbone, MeanColor.* load\(run, backbone="):
        load("run").predict(image)
    with pytest.raises(InputError, match="other weights"):
        load("run", backbone=MeanColor(3.0)).predict(image)


def test_finished_run_is_not_reused_for_other_stage(synthetic_dataset):
    discover(**synthetic_dataset.options)
    with pytest.raises(InputError, match="stages.clusterer was None and is now cluster_by_parity"):
        discover(**synthetic_dataset.options, clusterer=cluster_by_parity)


def test_add_requires_recorded_clusterer(synthetic_dataset):
    discover(**synthetic_dataset.options, clusterer=cluster_by_parity)
    with pytest.raises(InputError, match="your own clusterer"):
        load("run").add([create_swatch("red", 99)])
    assert len(load("run", clusterer=cluster_by_parity).add([create_swatch("red", 99)]).rows) == 37


@pytest.mark.parametrize("labeled", ["known", None])
@pytest.mark.parametrize("base_class", [Namer, VisionNamer])
def test_custom_namer_names_clusters(synthetic_dataset, base_class, labeled):
    namer_type = type("ShiftedNamer", (base_class,), {"name_clusters": name_by_next_color})
    result = discover(labeled, "new", NOVEL_NAMES, namer=namer_type, closed=True)
    expected = {"blue": "green", "green": "red", "red": "blue"}
    assert all(name == expected[path.split("/")[0]] for path, name in get_predicted_names(result).items())
    assert result.manifest.stages == {"namer": "ShiftedNamer"}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"scorer": score_first_class, "namer": "words"}, "either scorer or namer"),
        ({"scorer": score_first_class, "names": None}, "Give names"),
        ({"clusterer": "kmeans"}, "clusterer must be callable, got 'kmeans'"),
        ({"backbone": MeanColor(), "recipe": "paper"}, "Only the frozen recipe takes your own backbone"),
    ],
)
def test_stage_that_would_not_be_called_is_refused(synthetic_dataset, options, message):
    with pytest.raises(InputError, match=message):
        discover(**synthetic_dataset.options | options)
