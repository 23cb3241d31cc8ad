"""The model of a frozen run of format 1 or 2: a linear classifier, without the features of the run's images."""

from functools import cached_property

import torch.nn.functional as F
from torch import Tensor

from ...base.configs import FrozenConfig
from ...encoders.image_encoder import TimmImageEncoder
from ...io.images import ImageSet
from ...metrics import Scores
from ..models.cluster_classifier import ClusterClassifier

WEIGHTS_KEY = "weights"


class LinearModel(ClusterClassifier):
    """A linear classifier on the backbone's class token. Cluster i has novel name i."""

    @cached_property
    def _encoder(self) -> TimmImageEncoder:
        assert isinstance(self.manifest.config, FrozenConfig)
        return TimmImageEncoder(self.manifest.config, self.device)

    def extract_features(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """See `Model.extract_features`."""
        features, failures = self._encoder.encode_images(images)
        return features[:, : self.tensors[WEIGHTS_KEY].shape[1]], failures

    def compute_scores(self, images: ImageSet, features: Tensor) -> Scores:
        """See `Model.compute_scores`."""
        logits = F.linear(F.normalize(features, dim=1), self.tensors[WEIGHTS_KEY], self.tensors["biases"])
        return Scores(logits, logits)
