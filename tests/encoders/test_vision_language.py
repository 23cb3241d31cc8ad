import json

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from helpers.tiny_models import save_bert, save_dual_encoder
from sncd_nb.base.errors import InputError
from sncd_nb.encoders import vision_language
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.io.sources import load_unlabeled_images

TEXTS = ["a photo of a cat .", "dog"]


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "model"


def assert_logits_match_library(directory, network, processor, pil_images, padding=True):
    inputs = processor(text=TEXTS, images=pil_images, padding=padding, return_tensors="pt")
    with torch.no_grad():
        expected = network(input_ids=inputs["input_ids"], pixel_values=inputs["pixel_values"]).logits_per_image
    model = VisionLanguageModel(str(directory), "cpu")
    actual = model.compute_logits(model.encode_images(load_unlabeled_images(pil_images)), model.encode_texts(TEXTS))
    torch.testing.assert_close(actual, expected, atol=1e-3 * model.logit_scale, rtol=0)


def test_clip_logits_match_its_processor_with_center_crop(directory, pil_images):
    assert_logits_match_library(directory, *save_dual_encoder(directory, "clip"), pil_images)


def test_siglip_logits_match_its_processor_with_full_padding(directory, pil_images):
    assert_logits_match_library(directory, *save_dual_encoder(directory, "siglip"), pil_images, padding="max_length")


def test_sharded_checkpoint_loads(directory, pil_images):
    network, processor = save_dual_encoder(directory, "clip", max_shard_size="30KB")
    assert not (directory / "model.safetensors").exists()
    assert_logits_match_library(directory, network, processor, pil_images)


def test_bin_checkpoint_loads(directory, pil_images):
    network, processor = save_dual_encoder(directory, "clip")
    (directory / "model.safetensors").unlink()
    torch.save(network.state_dict(), directory / "pytorch_model.bin")
    assert_logits_match_library(directory, network, processor, pil_images)


@pytest.mark.parametrize("family, ignores_case", [("siglip", True), ("clip", False)])
def test_only_siglip_texts_are_lowercased(directory, family, ignores_case):
    save_dual_encoder(directory, family)
    upper, lower = VisionLanguageModel(str(directory), "cpu").encode_texts(["Cat", "cat"])
    assert upper.equal(lower) == ignores_case


def test_unknown_characters_are_refused(directory):
    save_dual_encoder(directory, "siglip")
    with pytest.raises(InputError, match="cannot read 'a 🦁'"):
        VisionLanguageModel(str(directory), "cpu").encode_texts(["a cat", "a 🦁"])


def test_long_strip_embeds_as_its_center(directory):
    save_dual_encoder(directory, "clip")
    strip = Image.new("RGB", (60_000, 1), "red")
    strip.paste("blue", (29_990, 0, 30_010, 1))
    images = load_unlabeled_images([strip, Image.new("RGB", (8, 8), "blue")])
    first, second = VisionLanguageModel(str(directory), "cpu").encode_images(images)
    torch.testing.assert_close(first, second)


def test_cache_hit_loads_no_network(directory, images, monkeypatch):
    save_dual_encoder(directory, "siglip")

    def compute_logits():
        model = VisionLanguageModel(str(directory), "cpu")
        return model.compute_logits(model.encode_images(images), model.encode_texts(TEXTS))

    expected = compute_logits()
    for name in ("load_network", "load_tokenizer", "load_quietly"):
        monkeypatch.delattr(vision_language, name)
    assert compute_logits().equal(expected)


def test_edited_processor_invalidates_cache(directory, images):
    save_dual_encoder(directory, "clip")
    before = VisionLanguageModel(str(directory), "cpu").encode_images(images)
    for path in directory.glob("*processor_config.json"):
        config = json.loads(path.read_text())
        config.get("image_processor", config)["image_mean"] = [2, -2, 2]
        path.write_text(json.dumps(config))
    after = VisionLanguageModel(str(directory), "cpu").encode_images(images)
    assert not before.allclose(after, atol=0.01)


def test_index_encoder_returns_rows_in_requested_order(directory, images):
    save_dual_encoder(directory, "clip")
    model = VisionLanguageModel(str(directory), "cpu")
    expected = model.encode_images(images)[[2, 0]]
    assert model.create_index_encoder(images)(torch.tensor([2, 0])).equal(expected)


def test_text_only_model_is_refused(directory):
    save_bert(directory)
    (directory / "preprocessor_config.json").write_text("{}")
    with pytest.raises(InputError, match="is not an image-text model"):
        VisionLanguageModel(str(directory), "cpu").encode_texts(TEXTS)


def test_missing_tokenizer_is_refused(directory):
    save_dual_encoder(directory, "clip")
    (directory / "tokenizer.json").unlink()
    with pytest.raises(InputError, match="has no tokenizer.json"):
        VisionLanguageModel(str(directory), "cpu").encode_texts(TEXTS)


def test_checkpoint_with_missing_tensor_is_refused(directory):
    save_dual_encoder(directory, "clip")
    path = directory / "model.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items() if key != "text_projection.weight"}
    save_file(tensors, path, {"format": "pt"})
    with pytest.raises(InputError, match="lacks 1 tensors, such as text_projection.weight"):
        VisionLanguageModel(str(directory), "cpu").encode_texts(TEXTS)


def test_embeddings_on_second_device_match_cpu(directory, images, fake_device, monkeypatch, tmp_path):
    with torch._C.DisableTorchFunction():
        save_dual_encoder(directory, "clip")
    embeddings = []
    for device in ("cpu", fake_device):
        monkeypatch.setenv("SNCD_CACHE", str(tmp_path / f"cache-{len(embeddings)}"))
        model = VisionLanguageModel(str(directory), device)
        embeddings.append(torch.cat([model.encode_images(images), model.encode_texts(TEXTS)]))
    torch.testing.assert_close(*embeddings, atol=1e-3, rtol=0)
