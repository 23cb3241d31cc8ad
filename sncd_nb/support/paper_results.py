"""The figures that Wang et al. (AAAI-24) report, in percent. None stands for a cell that they leave empty."""

SNCD_ADAPTER = "sncd-adapter"  # the benchmark method whose results stand beside the paper's SNCD

# Table 1: CIFAR-10, CIFAR100-20, CIFAR100-50, ImageNet.
PAPER_NAMING = (40.1, 57.8, 21.6, 26.5)
PAPER_CLUSTERING: dict[str, tuple[float | None, ...]] = {
    "kmeans": (72.5, 56.3, 28.3, 71.9),
    "kcl": (72.3, 42.1, None, 73.8),
    "mcl": (70.9, 21.5, None, 74.4),
    "dtc": (88.7, 67.3, 35.9, 78.3),
    "rs": (90.4, 73.2, 39.2, 82.5),
    "rs+": (91.7, 75.2, 44.1, 82.5),
    "uno": (96.1, 84.5, 52.8, 89.2),
    "unov2": (93.6, 90.2, 61.0, 91.1),
    SNCD_ADAPTER: (93.8, 93.7, 62.2, 92.5),
}
# Table 2: labeled, unlabeled and all classes, for each CIFAR split in turn.
PAPER_AGNOSTIC: dict[str, tuple[float | None, ...]] = {
    "kcl": (79.4, 60.1, 69.8, 23.4, 29.4, 24.6, None, None, None),
    "mcl": (81.4, 64.8, 73.1, 18.2, 18.0, 18.2, None, None, None),
    "dtc": (58.7, 78.6, 68.7, 47.6, 49.1, 47.9, 30.2, 34.7, 32.5),
    "rs+": (90.6, 88.8, 89.7, 71.2, 56.8, 68.3, 69.7, 40.9, 55.3),
    "uno": (93.5, 93.3, 93.4, 73.2, 72.7, 73.1, 71.5, 50.6, 61.0),
    "unov2": (95.3, 91.3, 93.3, 73.6, 71.0, 73.1, 73.4, 57.5, 65.5),
    SNCD_ADAPTER: (95.8, 92.7, 94.3, 79.9, 79.2, 79.5, 77.2, 60.5, 68.9),
}
# Table 3: naming on CIFAR100-20.
PAPER_ZERO_SHOT = {"dem": 19.8, "f-clswgan": 27.3, "free": 35.6, "ce-gzsl": 37.5, SNCD_ADAPTER: 57.8}
# Tables 4 and 5: naming and clustering.
PAPER_ABLATIONS = {
    "no new prototypes, no MI": (34.0, 92.4),
    "no new prototypes": (52.3, 93.0),
    "no M": (50.8, 92.7),
    "SNCD": (57.8, 93.7),
    "L2 in place of MI": (30.2, 88.6),
}
