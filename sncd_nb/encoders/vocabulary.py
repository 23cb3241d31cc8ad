"""The vocabulary of suggested names and negative labels, and synonyms among class names."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..io.names import normalize_class_name
from .vision_language import VisionLanguageModel

# With the default model, "eggplant" and "aubergine" have a cosine of 0.970; "frog" and "toad" have 0.958.
MIN_SYNONYM_SIMILARITY = 0.965


def encode_words(model: VisionLanguageModel, words: Sequence[str]) -> Tensor:
    """Return (word_count, dim) unit vectors, from the single prompt that the vocabulary uses.

    Args:
        model: Its text tower embeds the prompts.
        words: Words or class names.
    """
    return model.encode_texts([f"a photo of a {normalize_class_name(word)}." for word in words])


@cache
def _read_vocabulary_asset() -> tuple[list[str], Tensor]:
    with (files("sncd_nb") / "assets" / "vocabulary.npz").open("rb") as file, np.load(file) as arrays:
        codes, basis, mean = (torch.from_numpy(arrays[key]).float() for key in ("codes", "basis", "mean"))
        return arrays["words"].tolist(), F.normalize(torch.addmm(mean, codes, basis), dim=1)


def load_default_vocabulary() -> tuple[list[str], Tensor]:
    """Return the shipped WordNet nouns, and their (word_count, dim) unit vectors for the default model."""
    return _read_vocabulary_asset()


def encode_vocabulary(model: VisionLanguageModel, words: Sequence[str] | None = None) -> tuple[list[str], Tensor]:
    """Return a vocabulary and its (word_count, dim) unit vectors.

    Args:
        model: Its text tower runs unless both the model and the words are the defaults.
        words: By default, the shipped words.
    """
    if words is None and model.is_default:
        return load_default_vocabulary()
    words = words or load_default_vocabulary()[0]
    return list(words), encode_words(model, words)


def find_synonyms(model: VisionLanguageModel, class_names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of names that have similar embeddings and also share a WordNet synset.

    Neither test suffices alone: "early blight" and "late blight" have similar embeddings, and "frog" and "toad"
    share a synset.

    Args:
        model: Its text tower embeds the names.
        class_names: The names; each pair is in this order.
    """
    embeddings = encode_words(model, class_names)
    words = [normalize_class_name(name) for name in class_names]
    similar_pairs = (embeddings @ embeddings.T).triu(1).gt(MIN_SYNONYM_SIMILARITY).nonzero().tolist()
    candidates = [
        (first, second)
        for first, second in similar_pairs
        if set(words[first].split()).isdisjoint(words[second].split())
    ]
    if not candidates:
        return []
    from timm.data import ImageNetInfo

    word_set = set(words)
    synonym_pairs: set[tuple[str, ...]] = set()
    for synset in ImageNetInfo("imagenet-22k").label_descriptions():
        synonym_pairs.update(permutations(word_set.intersection(map(normalize_class_name, synset.split(","))), 2))
    return [
        (class_names[first], class_names[second])
        for first, second in candidates
        if (words[first], words[second]) in synonym_pairs
    ]
