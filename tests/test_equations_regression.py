"""One pass through the modules of lessons 01 to 08, against the outputs of release 0.3.0 for the same seed."""

import json
from pathlib import Path

import pytest
import torch

from sncd_nb.base.configs import PaperConfig
from sncd_nb.clustering import ClusterHeads, compute_unified_targets, concatenate_logits, swapped_prediction
from sncd_nb.data import fashion, hide_labels
from sncd_nb.encoder import CosineHead, ResNet18, encode_images
from sncd_nb.metrics import Scores, evaluate_task_agnostic, evaluate_task_aware
from sncd_nb.mutual_information import compute_head_mi_loss, compute_l2_loss, mi_loss
from sncd_nb.prototypes import Prototypes, compute_visual_scores
from sncd_nb.pseudo_labels import pseudo_labels
from sncd_nb.similarity import semantic_scores, similarity_matrix

EXPECTED = json.loads((Path(__file__).parent / "stored" / "equations-0.3.0.json").read_text())


@pytest.fixture(scope="module")
@torch.no_grad()
def outputs():
    torch.manual_seed(0)
    images, image_classes = fashion("test")
    task, hidden_labels = hide_labels(images[:80], image_classes[:80], ["trouser", "bag", "sandal"])
    labeled_count = len(task.labels)
    encoder = ResNet18(PaperConfig(image_size=16, width=4))
    labeled_head = CosineHead(32, 7)
    cluster_heads = ClusterHeads(32, 3, 2, 16, 8)
    prototypes = Prototypes(7, 3, 32, 4)
    M = similarity_matrix(torch.randn(10, 6))

    features = torch.stack([encode_images(encoder, views) for views in (task.images, task.images.flip(-1))])
    features = features - features.mean(1, keepdim=True)
    logits = concatenate_logits(labeled_head(features), cluster_heads(features))
    g = (logits[0, 0] / 0.1).softmax(-1)
    prototypes.update_known(features[0, :labeled_count], task.labels)
    prototypes.update_novel(features[0, labeled_count:], hidden_labels - 7)
    s = compute_visual_scores(features[0], prototypes())
    p = semantic_scores(s, M, 0.1)
    true_labels = torch.cat([task.labels, hidden_labels])
    modules = torch.nn.ModuleList([encoder, labeled_head, cluster_heads, prototypes])
    return {
        "state_dict_keys": " ".join(modules.state_dict()),
        "features": features[0, 0].tolist(),
        "cluster_loss": swapped_prediction(logits, compute_unified_targets(logits, task.labels, 7)).tolist(),
        "p": p[0].tolist(),
        "p_as_written": semantic_scores(s, M)[0].tolist(),
        "mi_loss": mi_loss(g, p).item(),
        "l2_loss": compute_l2_loss(g, p).item(),
        "head_mi_loss": compute_head_mi_loss(g[:labeled_count], g[labeled_count:]).item(),
        "pseudo_labels": pseudo_labels(g[labeled_count:, 7:], p[labeled_count:, 7:], 5).tolist(),
        "task_aware": evaluate_task_aware(Scores(g, p), true_labels, 7),
        "task_agnostic": evaluate_task_agnostic(Scores(g, p), true_labels, 7),
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_output_equals_release_0_3_0(outputs, name):
    assert outputs[name] == pytest.approx(EXPECTED[name], abs=1e-3)
