import sys

import pytest
import torch
import torch.nn.functional as F

from helpers.tiny_models import save_bert
from sncd_nb.base.errors import InputError
from sncd_nb.encoders.text_encoder import TextEncoder, compute_text_views, create_text_encoders

LONG_TEXT = "a photo of a dog looks like a cat ."


@pytest.mark.parametrize("text, pooled_positions", [("a cat", [0, 1, 2]), ("a cat looks like [MASK] .", [4])])
def test_pooling_uses_mask_state_or_mean_without_padding(tmp_path, text, pooled_positions):
    network, tokenizer = save_bert(tmp_path / "model")
    with torch.no_grad():
        states = network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
    expected = F.normalize(states[pooled_positions].mean(0), dim=0)
    actual = TextEncoder(str(tmp_path / "model"), device="cpu").encode_text_batch([text, LONG_TEXT])[0]
    torch.testing.assert_close(actual, expected)


def test_each_template_gives_one_view(tmp_path):
    save_bert(tmp_path / "model")
    encoder = TextEncoder(str(tmp_path / "model"), ["{}", "a photo of a {}"], "cpu")
    expected = encoder.encode_text_batch(["cat", "dog", "a photo of a cat", "a photo of a dog"]).view(2, 2, -1)
    torch.testing.assert_close(torch.stack(compute_text_views(["Cat", "dog"], [encoder])), expected, atol=1e-3, rtol=0)


def test_unknown_characters_are_refused(tmp_path):
    save_bert(tmp_path / "model")
    with pytest.raises(InputError, match="cannot read 'a 🦁'"):
        TextEncoder(str(tmp_path / "model"), device="cpu").encode_text_batch(["a 🦁"])


def test_sentence_model_uses_its_own_pooling_and_dense_layer(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    save_bert(tmp_path / "bert")
    modules = [Transformer(str(tmp_path / "bert")), Pooling(16, "cls"), Dense(16, 5)]
    reference = SentenceTransformer(modules=modules, device="cpu")
    reference.save(str(tmp_path / "model"), create_model_card=False)
    expected = reference.encode(["cat", "a dog"], normalize_embeddings=True, convert_to_tensor=True)
    (actual,) = compute_text_views(["cat", "a dog"], create_text_encoders(str(tmp_path / "model"), "cpu"))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


def test_sentence_model_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match="Install the extra 'sentence-transformers'"):
        create_text_encoders("sentence-transformers/LaBSE", "cpu")[0].encode_text_batch(["cat"])
