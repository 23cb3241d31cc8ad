from types import SimpleNamespace

import pytest
import torch

from helpers.fake_encoders import install_fake_encoders
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.encoders.vocabulary import encode_vocabulary, find_synonyms, load_default_vocabulary


def test_default_vocabulary_has_one_unit_vector_per_distinct_word():
    words, embeddings = load_default_vocabulary()
    assert embeddings.shape == (len(set(words)), 768)
    torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(len(words)))


@pytest.mark.parametrize(
    "model_name, words, encoded_count",
    [("google/siglip-base-patch16-224", None, 0), ("google/siglip-base-patch16-224", ["red"], 1), ("a/b", None, 32)],
)
def test_shipped_embeddings_serve_only_default_model_and_words(monkeypatch, model_name, words, encoded_count):
    input_counts = install_fake_encoders(monkeypatch)
    encode_vocabulary(VisionLanguageModel(model_name, "cpu"), words)
    assert input_counts["text_tower"] == encoded_count


def test_synonyms_need_a_shared_synset():
    model = SimpleNamespace(encode_texts=lambda texts: torch.ones(len(texts), 1))
    assert find_synonyms(model, ["Sofa", "chair", "couch"]) == [("Sofa", "couch")]


def test_synonyms_need_similar_embeddings():
    model = SimpleNamespace(encode_texts=lambda texts: torch.eye(len(texts)))
    assert find_synonyms(model, ["sofa", "couch"]) == []
