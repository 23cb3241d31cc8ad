"""The constants of the transductive engine. This module imports no numerical library."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from ..base.errors import InputError

_POSITIVE_FIELDS = (
    *("feature_dim", "neighbor_count", "local_neighbor_count", "iteration_count", "embeddings_per_class"),
    *("kernel_gamma", "mixture_prior_count", "cluster_size_exponent", "minimum_uncertainty"),
)
_FRACTION_FIELDS = ("bias_weight", "between_cluster_correlation", "minimum_uncertainty")
_PROPER_FRACTION_FIELDS = ("diffusion_weight", "trusted_confidence")
_MIN_LANDMARK_COUNT = 4


@dataclass(frozen=True)
class EngineConfig:
    """Every constant that a prediction depends on. A run stores it, so that new defaults do not change old runs.

    The last three fields are not set by hand: `benchmarks/accuracy_weights.py` fits them by logistic regression.

    Attributes:
        secondary_block_weight: Length of each block of visual features after the first, whose length is 1.
        image_text_weight: Length of the image-text embedding in the fused features.
        feature_dim: Number of principal components in the fused features.
        whitening_shrinkage: Multiple of the mean variance that is added to each variance before whitening.
        neighbor_count: Out-degree of the nearest-neighbor graph.
        local_neighbor_count: Number of nearest neighbors that are assumed to share a sample's class.
        diffusion_weight: Probability that personalized PageRank takes another step.
        iteration_count: Number of iterations of diffusion, power iteration and mean-field inference.
        embeddings_per_class: Minimum number of samples that the image-text model embeds for each class.
        imputation_tolerance: Estimated loss of accuracy below which the remaining embeddings are imputed.
        decisive_margin: Difference of zero-shot logits above which it is neither noise nor bias.
        kernel_gamma: The kernel is `exp(kernel_gamma * (cosine - 1))`.
        landmark_count: Maximum rank of the Nyström approximation to the kernel matrix.
        bias_weight: Fraction of a class's mean logit that is removed as bias.
        propagation_weight: Weight of the label-propagation term in the scores.
        mixture_weight: Weight of the Gaussian-mixture term in the scores.
        mixture_prior_count: Number of pseudo-samples at the origin in each class mean.
        label_pseudo_count: Maximum weight that is added to the labeled samples of a class in total.
        known_class_penalty: Logit that is subtracted from each known class, to offset the weight of its labels.
        absent_class_penalty: Further logit that is subtracted from a known class without unlabeled samples.
        cluster_resolution: Resolution of the modularity. A larger value gives more clusters.
        cluster_size_exponent: Exponent of the cluster volume in the modularity; Newman's has 2.
        trusted_confidence: Mean confidence above which predictions constrain the class sizes, replace visual clusters
            and resist corrections.
        outlier_margin: Logit by which a negative label may beat the classes on a single sample at no cost.
        correction_noise: Further variance of an isolated correction of a fully confident model.
        minimum_uncertainty: Standard deviation of an annotation, and the lower bound on that of a prediction.
        between_cluster_correlation: Factor on the covariance of two samples in different clusters.
        rejection_weights: Weights of `open_set.compute_rejection_signals`.
        confidence_weights: Weights of `calibration.compute_confidence_signals`.
        update_weights: Weights of `calibration.compute_update_signals`.
    """

    secondary_block_weight: float = 0.5
    image_text_weight: float = 1.3
    feature_dim: int = 256
    whitening_shrinkage: float = 0.5
    neighbor_count: int = 15
    local_neighbor_count: int = 3
    diffusion_weight: float = 0.9
    iteration_count: int = 12
    embeddings_per_class: int = 10
    imputation_tolerance: float = 0.01
    decisive_margin: float = 1.5
    kernel_gamma: float = 1.5
    landmark_count: int = 1024
    bias_weight: float = 0.85
    propagation_weight: float = 5.0
    mixture_weight: float = 20.0
    mixture_prior_count: float = 6.0
    label_pseudo_count: float = 40.0
    known_class_penalty: float = 1.0
    absent_class_penalty: float = 10.0
    cluster_resolution: float = 0.5
    cluster_size_exponent: float = 1.25
    trusted_confidence: float = 0.55
    outlier_margin: float = 5.0
    correction_noise: float = 30.0
    minimum_uncertainty: float = 0.1
    between_cluster_correlation: float = 0.7
    rejection_weights: tuple[float, ...] = (1.118, -1.011, -0.518, 0.226, -2.546)
    confidence_weights: tuple[float, ...] = (3.037, 0.312, 0.07, -0.972, -0.006, 1.501, -1.18)
    update_weights: tuple[float, ...] = (5.986, -1.355, -1.231, -0.029)

    def __post_init__(self) -> None:
        def require(name: str, is_valid: bool, requirement: str) -> None:
            if not is_valid:
                raise InputError(f"engine.{name} must be {requirement}, got {getattr(self, name)}.")

        for name, value in vars(self).items():
            if not isinstance(value, tuple):
                require(name, value >= 0, "at least 0")
                require(name, value > 0 or name not in _POSITIVE_FIELDS, "above 0")
                require(name, value <= 1 or name not in _FRACTION_FIELDS, "at most 1")
                require(name, value < 1 or name not in _PROPER_FRACTION_FIELDS, "below 1")
        require("landmark_count", self.landmark_count >= _MIN_LANDMARK_COUNT, f"at least {_MIN_LANDMARK_COUNT}")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dictionary that `json.dumps` accepts."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create a config from the result of `to_dict`.

        Args:
            values: Field names and values. Lists, which JSON makes of tuples, become tuples again.
        """
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
        }
        return cls(**fields)
