"""The methods that a benchmark can run, and the settings of those that train on frozen features."""

from enum import StrEnum

from ..base.configs import FrozenConfig, PaperConfig, ScheduleConfig


class Method(StrEnum):
    """The values of `--method`."""

    SNCD = "sncd"  # whatever `discover` runs with the same recipe
    SNCD_ADAPTER = "sncd-adapter"  # the paper's model on frozen features
    ZERO_SHOT = "zero-shot"  # an image-text model classifies each image
    KMEANS = "kmeans"
    KCL = "kcl"
    MCL = "mcl"
    DTC = "dtc"
    RS = "rs"
    RS_PLUS = "rs+"
    UNO = "uno"
    UNO_V2 = "unov2"
    DEM = "dem"
    F_CLSWGAN = "f-clswgan"
    FREE = "free"
    CE_GZSL = "ce-gzsl"


class Track(StrEnum):
    """What a run knew before it started. Scores of different tracks are not comparable."""

    FROM_SCRATCH = "A"
    PRETRAINED_BACKBONE = "B"
    IMAGE_TEXT_MODEL = "C"
    OWN_BACKBONE = "D"  # the paper recipe with a user's module, which may or may not be pretrained


CLUSTERING_METHODS = (
    Method.KMEANS,
    Method.KCL,
    Method.MCL,
    Method.DTC,
    Method.RS,
    Method.RS_PLUS,
    Method.UNO,
    Method.UNO_V2,
)
ZERO_SHOT_LEARNING_METHODS = (Method.DEM, Method.F_CLSWGAN, Method.FREE, Method.CE_GZSL)

ADAPTER_CONFIG = PaperConfig(
    width=128,
    hidden=0,
    overcluster=3,
    pretraining=ScheduleConfig(2, 256, 0.01, adam=True, min_steps=30),
    discovery=ScheduleConfig(6, 256, 0.01, adam=True, unlabeled_share=0.6, min_steps=30),
)
ADAPTER_FEATURES_CONFIG = FrozenConfig(image_size=154, lanczos=False, centred=False)
