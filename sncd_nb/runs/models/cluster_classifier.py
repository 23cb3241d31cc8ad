"""The prediction rule of models that have one cluster for each novel name."""

import torch
from torch import Tensor

from ...io.images import ImageSet
from ...io.predictions import Prediction, create_predictions
from .base import Model

NAME_PROBABILITIES_KEY = "trust"  # (novel_count,) the probability that each novel name is on the right cluster


class ClusterClassifier(Model):
    """Predicts the argmax of `compute_scores`."""

    def predict(self, images: ImageSet, features: Tensor, novel_only: bool) -> list[Prediction]:
        """See `Model.predict`."""
        scores = self.compute_scores(images, features)
        assert scores.name_scores is not None
        known_count = len(self.manifest.known_names)
        first_class = known_count if novel_only else 0
        probabilities, class_indices = scores.name_scores[:, first_class:].softmax(1).max(1)
        class_indices += first_class
        name_probabilities = torch.cat([torch.ones(known_count), self.tensors[NAME_PROBABILITIES_KEY]])
        confidences = probabilities * name_probabilities[class_indices]
        cluster_indices = scores.cluster_scores[:, known_count:].argmax(1).where(class_indices >= known_count, -1)
        class_names = self.manifest.class_names
        predicted_names = [class_names[index] for index in class_indices.tolist()]
        return create_predictions(images.ids, cluster_indices.tolist(), predicted_names, confidences.tolist())
