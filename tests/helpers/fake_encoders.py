"""Replacements for the pretrained models, which understand the colors of the synthetic data set."""

import math
from collections import Counter

import numpy as np
import torch.nn.functional as F

from helpers.synthetic import COLORS, encode_color
from sncd_nb.encoders import vocabulary
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.pretrained import PretrainedModel
from sncd_nb.encoders.text_encoder import SentenceEncoder, TextEncoder
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.io.decoding import resize_to_square

UNKNOWN_COLOR = (255, 0, 128)
IMAGE_SIZE = 64


def install_fake_encoders(monkeypatch):
    """Replace every pretrained model. The cache, batching and sharding stay real.

    Returns:
        The number of inputs given to each of `image_encoder`, `vision_tower`, `text_tower` and `text_encoder`.
    """
    input_counts = Counter()

    def compute_mean_colors(model_name, pixels):
        input_counts[model_name] += len(pixels)
        return pixels.float().mean((1, 2))

    def parse_colors(model_name, texts):
        input_counts[model_name] += len(texts)
        return [next((rgb for name, rgb in COLORS.items() if name in text), UNKNOWN_COLOR) for text in texts]

    def encode_features(self, pixels):
        noise = (pixels[:, :64, 0, 0].float() * 12.9898).sin() / 40  # depends on the content alone
        return (encode_color(compute_mean_colors("image_encoder", pixels), 2) + noise).repeat(1, self.block_count)

    def encode_images(self, pixels):
        # The cosine with the right name is 0.12, which SigLIP's scale and bias turn into a logit near 0.
        return F.pad(0.12 * encode_color(compute_mean_colors("vision_tower", pixels), 6), (0, 1), value=1)

    def encode_prompts(self, texts):
        return F.pad(encode_color(parse_colors("text_tower", texts), 6), (0, 1))

    def encode_sentences(self, texts):
        return encode_color(parse_colors("text_encoder", texts), 2)

    shades = np.random.default_rng(0).integers(0, 256, (20, 3)).tolist()
    words = COLORS | {f"shade {index}": rgb for index, rgb in enumerate(shades)}

    def read_vocabulary():
        return list(words), F.pad(encode_color(list(words.values()), 6), (0, 1))

    monkeypatch.setattr(vocabulary, "_read_vocabulary_asset", read_vocabulary)
    monkeypatch.setattr(PretrainedModel, "revision", "fake")
    monkeypatch.setattr(TimmImageEncoder, "image_size", property(lambda self: self.requested_size))
    monkeypatch.setattr(TimmImageEncoder, "encode_image_batch", encode_features)
    monkeypatch.setattr(VisionLanguageModel, "_logit_parameters", {"logit_scale": math.log(117.3), "logit_bias": -12.9})
    monkeypatch.setattr(VisionLanguageModel, "image_size", IMAGE_SIZE)
    monkeypatch.setattr(
        VisionLanguageModel, "preprocess_image", lambda self, image: resize_to_square(image, IMAGE_SIZE)
    )
    monkeypatch.setattr(VisionLanguageModel, "encode_image_batch", encode_images)
    monkeypatch.setattr(VisionLanguageModel, "encode_text_batch", encode_prompts)
    monkeypatch.setattr(TextEncoder, "encode_text_batch", encode_sentences)
    monkeypatch.setattr(SentenceEncoder, "encode_text_batch", encode_sentences)
    return input_counts
