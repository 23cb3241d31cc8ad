"""Measure the engine's CPU time and peak memory on Gaussian clusters, without any encoder.

usage: python benchmarks/engine_scale.py SAMPLE_COUNT

The samples have 384 dimensions and 100 classes, each with a text embedding. One line of JSON is printed.
"""

import json
import resource
import sys
import time

import torch
import torch.nn.functional as F

from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.types import Annotations, Features, LabelSet

CLASS_COUNT = 100
ANNOTATION_COUNT = 500


def main(sample_count: int) -> None:
    """Fit, and then predict with annotations.

    Args:
        sample_count: Number of samples.
    """
    torch.manual_seed(0)
    centers = torch.randn(CLASS_COUNT, 384)
    classes = torch.arange(sample_count) % CLASS_COUNT
    vectors = torch.randn(sample_count, 384).add_(centers[classes])
    label_set = LabelSet(CLASS_COUNT, text_embeddings=F.normalize(centers, dim=1), logit_scale=15.0)
    start_time = time.process_time()
    classifier = TransductiveClassifier().fit(Features((vectors,), embed_images=vectors.__getitem__), label_set)
    fit_time = time.process_time()
    posterior = classifier.predict(annotations=Annotations(dict(enumerate(classes[:ANNOTATION_COUNT].tolist()))))
    figures = {
        "samples": sample_count,
        "fit_seconds": round(fit_time - start_time, 1),
        "predict_seconds": round(time.process_time() - fit_time, 2),
        "gigabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 1),  # Linux reports kilobytes.
        "accuracy": float((posterior.class_indices == classes).float().mean()),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(int(sys.argv[1]))
