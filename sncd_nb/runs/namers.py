"""The sources of class names: one small class for each value of `--namer`."""

import os
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..base.configs import FrozenConfig
from ..base.errors import InputError
from ..io.images import ImageSet
from ..io.names import normalize_class_name
from ..io.word_vectors import embed_class_names

if TYPE_CHECKING:
    from torch import Tensor

    from ..encoders.pretrained import PretrainedModel
    from ..encoders.text_encoder import TextEncoder
    from ..encoders.vision_language import VisionLanguageModel

# (class_count, dim) vectors of the known and the novel names; the name of a sentence model; or None for the defaults.
WordVectors = np.ndarray | str | None


def is_sentence_model(source: Any) -> bool:
    """Return whether a value of `--vectors` names a sentence-transformers model.

    Args:
        source: The value.
    """
    return str(source).startswith("sentence-transformers/") and not os.path.exists(source)


def read_word_vectors(class_names: Sequence[str], source: str | Path | Mapping[str, Any] | None) -> WordVectors:
    """Look up the vector of each class name. A sentence model is not run here: its name is returned.

    Args:
        class_names: The known names, then the novel names.
        source: A word-vector file or download, a sentence model, `{name: vector}`, or None for the defaults.
    """
    if source is None:
        return None
    if not isinstance(source, Mapping):
        return str(source) if is_sentence_model(source) else embed_class_names(class_names, source)
    table = {normalize_class_name(name): np.asarray(vector, np.float32) for name, vector in source.items()}
    vectors: list[np.ndarray] = []
    for name in class_names:
        vector = table.get(normalize_class_name(name))
        if vector is None or not vector.any():
            raise InputError(f"`vectors` has no vector, or a zero one, for {name!r}. Give one for every name.")
        if vectors and vector.shape != vectors[0].shape:
            raise InputError(
                f"The vectors of {class_names[0]!r} and {name!r} differ in length. Take all from one source."
            )
        vectors.append(vector)
    return np.stack(vectors)


def compute_word_vector_sets(
    class_names: Sequence[str], word_vectors: WordVectors, device: Any
) -> tuple[list["Tensor"], list["TextEncoder"]]:
    """Turn `WordVectors` into tensors, running text encoders if they are needed.

    Args:
        class_names: The known names, then the novel names.
        word_vectors: What `read_word_vectors` returned.
        device: Where text encoders run.

    Returns:
        One (class_count, dim) tensor for each source and prompt, and the encoders that computed them.
    """
    import torch

    from ..encoders.text_encoder import compute_text_views, create_text_encoders

    if isinstance(word_vectors, np.ndarray):
        return [torch.from_numpy(word_vectors)], []
    encoders = list(create_text_encoders(word_vectors, device))
    return compute_text_views(class_names, encoders), encoders


@dataclass(frozen=True)
class ClusteredImages:
    """The input of `Namer.name_clusters`.

    Attributes:
        images: The unlabeled images.
        features: (image_count, feature_dim) their features.
        cluster_indices: (image_count,) their clusters, numbered from 0, at most one for each novel name.
        labeled_features: (labeled_count, feature_dim) features of the labeled images.
        labels: (labeled_count,) their known class indices.
    """

    images: ImageSet
    features: "Tensor"
    cluster_indices: "Tensor"
    labeled_features: "Tensor"
    labels: "Tensor"


@dataclass
class Namer:
    """The base class, which names nothing. Subclass it and override `name_clusters` to name clusters your own way.

    Attributes:
        known_names: Names of the labeled classes.
        novel_names: Names of the novel classes.
        word_vectors: The user's `--vectors`.
        image_text: Name or directory of the image-text model.
        device: Where pretrained models run.
        seed: Random seed.
        about: The subject that goes into the prompts.
        descriptions: Class name -> the text that is embedded in its place.
        title: What run.json records, and what `--namer` takes.
        image_size: Side of the default backbone's input, unless the settings give one.
        requires_labeled_images: Whether it needs labeled images and novel names.
        reads_word_vectors: Whether it takes `--vectors`.
        trains_on_word_vectors: Whether the paper recipe's training needs word vectors; a baseline's may not.
    """

    known_names: list[str]
    novel_names: list[str]
    word_vectors: WordVectors = None
    image_text: str = FrozenConfig.image_text
    device: Any = None
    seed: int = 0
    about: str = ""
    descriptions: dict[str, str] = field(default_factory=dict)

    title: ClassVar[str] = "none"
    image_size: ClassVar[int] = 154
    requires_labeled_images: ClassVar[bool] = False
    reads_word_vectors: ClassVar[bool] = False
    trains_on_word_vectors: ClassVar[bool] = True

    @property
    def class_names(self) -> list[str]:
        """The known names, then the novel names."""
        return self.known_names + self.novel_names

    def name_clusters(self, clustered: ClusteredImages) -> "tuple[Tensor, Tensor] | None":
        """Give each cluster a different novel name.

        Args:
            clustered: The images and their clusters.

        Returns:
            (cluster_count,) indices into `novel_names` and (cluster_count,) probabilities that they are correct;
            or None to leave the naming to the recipe or to a person.
        """
        return None

    def prepare(self) -> list["PretrainedModel"]:
        """Embed the names, so that a failure comes before the slow part. Returns the pretrained models in use."""
        return []

    def list_english_texts(self) -> list[str]:
        """Return the texts that go to a model which knows only English."""
        return []

    def check_script(self) -> None:
        """Refuse text in a script that the default models would silently turn into unknown tokens."""
        for text in self.list_english_texts():
            letters = filter(str.isalpha, normalize_class_name(text))
            if any("LATIN" not in unicodedata.name(letter, "") for letter in letters):
                raise InputError(
                    f"The default models cannot read {text!r}. Give it in English, or use a model that knows its "
                    "language, such as --image-text google/siglip2-base-patch16-224."
                )

    def drop_names(self, dropped_names: Collection[str]) -> Self:
        """Return a copy without some novel names.

        Args:
            dropped_names: The names to leave out.
        """
        word_vectors = self.word_vectors
        if isinstance(word_vectors, np.ndarray):
            word_vectors = word_vectors[[name not in dropped_names for name in self.class_names]]
        novel_names = [name for name in self.novel_names if name not in dropped_names]
        return replace(self, novel_names=novel_names, word_vectors=word_vectors)


class PaperNamer(Namer):
    """Eq. 2 and Algorithm 1, which run during training."""

    title = "paper"
    requires_labeled_images = True
    reads_word_vectors = True


class WordsNamer(Namer):
    """Quadratic assignment between the graph of visual similarities and the graph of word similarities."""

    title = "words"
    requires_labeled_images = True
    reads_word_vectors = True

    @cached_property
    def _embedded_names(self) -> tuple[list["Tensor"], list["TextEncoder"]]:
        return compute_word_vector_sets(self.class_names, self.word_vectors, self.device)

    @property
    def word_vector_sets(self) -> list["Tensor"]:
        """One (class_count, dim) tensor for each source of word vectors."""
        return self._embedded_names[0]

    def name_clusters(self, clustered: ClusteredImages) -> "tuple[Tensor, Tensor]":
        """See `Namer.name_clusters`."""
        from ..transductive.assignment import name_clusters_by_words

        return name_clusters_by_words(
            clustered.features,
            clustered.cluster_indices,
            clustered.labeled_features,
            clustered.labels,
            self.word_vector_sets,
        )

    def prepare(self) -> list["PretrainedModel"]:
        """See `Namer.prepare`."""
        return list(self._embedded_names[1])

    def list_english_texts(self) -> list[str]:
        """See `Namer.list_english_texts`."""
        return self.class_names if self.word_vectors is None else []


class VisionNamer(Namer):
    """An image-text model. Its image embeddings make up for a smaller input to the backbone."""

    title = "vision"
    image_size = 112

    @cached_property
    def model(self) -> "VisionLanguageModel":
        """The image-text model, whose weights load on first use."""
        from ..encoders.vision_language import VisionLanguageModel

        return VisionLanguageModel(self.image_text, self.device)

    @cached_property
    def text_embeddings(self) -> "Tensor":
        """(class_count, embedding_dim) prompt-ensemble embeddings of the known and the novel names."""
        from ..encoders.prompts import encode_class_names

        return encode_class_names(self.model.encode_texts, self.class_names, self.about, self.descriptions)

    def name_clusters(self, clustered: ClusteredImages) -> "tuple[Tensor, Tensor]":
        """See `Namer.name_clusters`."""
        from ..transductive.assignment import name_clusters_by_images

        embed_images = self.model.create_index_encoder(clustered.images)
        novel_embeddings = self.text_embeddings[len(self.known_names) :]

        def compute_logits(sample_indices: "Tensor") -> "Tensor":
            return self.model.compute_logits(embed_images(sample_indices), novel_embeddings)

        sample_count = FrozenConfig.looks * max(len(self.novel_names), 8)
        return name_clusters_by_images(
            clustered.features, clustered.cluster_indices, compute_logits, sample_count, self.seed
        )

    def prepare(self) -> list["PretrainedModel"]:
        """See `Namer.prepare`."""
        _ = self.text_embeddings
        return [self.model]

    def drop_names(self, dropped_names: Collection[str]) -> Self:
        """See `Namer.drop_names`. The copy shares `model`, so that its weights load once."""
        namer = super().drop_names(dropped_names)
        namer.model = self.model
        return namer

    def list_english_texts(self) -> list[str]:
        """See `Namer.list_english_texts`."""
        if self.image_text != FrozenConfig.image_text:
            return []
        return [*self.novel_names, self.about, *self.descriptions.values()]


NAMERS: dict[str, type[Namer]] = {namer.title: namer for namer in (VisionNamer, WordsNamer, PaperNamer)}


def has_custom_naming(namer_type: type[Namer]) -> bool:
    """Return whether a namer overrides `name_clusters` with code from outside this module.

    Args:
        namer_type: `Namer` or any subclass.
    """
    return namer_type.name_clusters.__module__ != __name__
