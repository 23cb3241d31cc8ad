"""Build sncd_nb/assets/vocabulary.npz: about 10,000 nouns, and the default image-text model's embedding of each.

usage: python scripts/make_vocabulary.py

It takes several minutes on a CPU. The words are those of ImageNet-12k, as timm lists them, and common nouns that it
lacks. A word's embedding is `codes @ basis + mean`, normalized to unit length.
"""

import re
from pathlib import Path

import numpy as np
import torch
from timm.data import ImageNetInfo

from sncd_nb.encoders.vision_language import VisionLanguageModel

OUTPUT_PATH = Path(__file__).parents[1] / "sncd_nb" / "assets" / "vocabulary.npz"
PROMPT_TEMPLATE = "a photo of a {}."
MIN_QUANTIZATION_STEP = 0.005  # changes a logit by about 0.2

# WordNet's synset offsets are ordered by subject.
PERSON_OFFSETS = (range(7_846, 7_847), range(9_483_738, 11_408_559))
BODY_PART_OFFSETS = (range(5_216_365, 5_611_222),)
# Slurs, also where they name a plant or an animal, and words that would insult a person in an image.
EXCLUDED_PATTERN = re.compile(
    r"\b(ape|ass|bitch|cock|complexion|dildo|eskimo|golliwog|gypsy|herpes|homo|hottentot|jew|jewfish|kaff?ir"
    r"|neandertal|nude|pigmentation|squaw|swastika)\b"
)
ADDITIONAL_WORDS = """
person, face, hand, foot, eye, child, crowd, portrait, skull, skeleton, bone, tooth, footprint, fingerprint, feather,
fossil, cell, bacteria, blood cells, tissue sample, brain scan, x-ray, ultrasound scan, microscope image, crystal, rock,
mineral, gemstone, wood, rust, crack, stain, smoke, fire, water, ice, snow, rain, lightning,
rainbow, sunset, moon, planet, galaxy, nebula, comet, earth, river, lake, sea, waterfall, forest, desert, field, garden,
island, landscape, village, farm, satellite image, aerial view, leaf, seed, grass, coin, money, banknote, credit card,
postage stamp, medal, ticket, receipt, invoice, form, book, newspaper, magazine, poster, postcard, label, barcode,
qr code, text, handwriting, signature, letter, number, digit, symbol, arrow, logo, emoji, flag,
license plate, screenshot, web page, chart, diagram, equation, sheet music, cartoon, comic, drawing,
sketch, painting, graffiti, tattoo, statue, pattern, texture, playing card, chess piece, robot, drone, smartphone,
circuit board, glasses, dinosaur, dragon, snowman, christmas tree, gift,
musical instrument
"""


def list_words() -> list[str]:
    """Return the first lemma of each synset that is not a person or a body part, and `ADDITIONAL_WORDS`."""
    imagenet = ImageNetInfo("imagenet-12k")
    words = {word.strip() for word in ADDITIONAL_WORDS.split(",")}
    for synset in imagenet.label_names():
        offset = int(synset.removeprefix("n"))
        if not any(offset in offsets for offsets in PERSON_OFFSETS + BODY_PART_OFFSETS):
            words.add(imagenet.label_name_to_description(synset).split(",")[0].lower())
    return sorted(word for word in words if not EXCLUDED_PATTERN.search(word))


def save_vocabulary(words: list[str], embeddings: torch.Tensor) -> None:
    """Quantize embeddings along their principal axes, where most coordinates are small and compress well.

    Args:
        words: The vocabulary.
        embeddings: (word_count, dim) unit vectors.
    """
    mean = embeddings.mean(0)
    axes = torch.linalg.svd(embeddings - mean, full_matrices=False).Vh
    coordinates = (embeddings - mean) @ axes.T
    steps = (coordinates.abs().amax(0) / 127).clamp_min(MIN_QUANTIZATION_STEP)
    np.savez_compressed(
        OUTPUT_PATH,
        words=np.array(words),
        codes=(coordinates / steps).round().to(torch.int8).numpy(),
        basis=(steps[:, None] * axes).half().numpy(),
        mean=mean.numpy(),
    )


if __name__ == "__main__":
    vocabulary = list_words()
    prompts = [PROMPT_TEMPLATE.format(word) for word in vocabulary]
    save_vocabulary(vocabulary, VisionLanguageModel().encode_texts(prompts))
