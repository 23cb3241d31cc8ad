"""The prompt ensemble that turns class names into zero-shot classifier weights."""

from collections.abc import Callable, Mapping, Sequence

import torch.nn.functional as F
from torch import Tensor

from ..io.names import normalize_class_name

PROMPT_TEMPLATES = ("a photo of a {}.", "{}", "a close-up photo of the {}.", "this is a photo of {}")


def encode_class_names(
    encode_texts: Callable[[Sequence[str]], Tensor],
    class_names: Sequence[str],
    about: str = "",
    descriptions: Mapping[str, str] | None = None,
) -> Tensor:
    """Average each class name's embeddings over `PROMPT_TEMPLATES`.

    Args:
        encode_texts: Maps texts to (text_count, dim) unit vectors.
        class_names: The names.
        about: Context that is appended to every name, such as `a type of bird`.
        descriptions: Text that is appended to individual names.

    Returns:
        (class_count, dim) unit vectors.
    """
    descriptions = descriptions or {}
    prompts: list[str] = []
    for name in class_names:
        phrase = ", ".join(filter(None, [normalize_class_name(name), descriptions.get(name), about]))
        prompts.extend(template.format(phrase) for template in PROMPT_TEMPLATES)
    embeddings = encode_texts(prompts).unflatten(0, (len(class_names), len(PROMPT_TEMPLATES)))
    return F.normalize(embeddings.mean(1), dim=1)
