"""Loading models and tokenizing texts with transformers, which is imported on first use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ..base.errors import InputError
from .hub import access_model_files
from .pretrained import PretrainedModel


@contextmanager
def load_quietly(model: PretrainedModel) -> Iterator[None]:
    """Enclose a call of `from_pretrained`: hide its progress bars and load report, and explain its errors.

    Args:
        model: The model that is being loaded.
    """
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with access_model_files(model.location):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


def load_network(model: PretrainedModel, **options: Any) -> Any:
    """Load a model with `AutoModel`, in fp32 on the CPU. fp32 weights are memory-mapped, and read when first used.

    Args:
        model: The model to load.
        **options: Passed to `from_pretrained`.

    Raises:
        InputError: If the checkpoint lacks weights, which transformers would initialize at random.
    """
    directory = model.directory
    with load_quietly(model):
        from transformers import AutoModel

        network, report = AutoModel.from_pretrained(directory, dtype=torch.float32, output_loading_info=True, **options)
    missing_keys = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))  # BERT's, unused
    if missing_keys:
        raise InputError(
            f"Cannot load the model {model.location}: its checkpoint lacks {len(missing_keys)} tensors, "
            f"such as {missing_keys[0]}."
        )
    return network


def load_tokenizer(model: PretrainedModel) -> Any:
    """Load a model's tokenizer with `AutoTokenizer`.

    Args:
        model: The model whose tokenizer is loaded.
    """
    directory = model.directory
    with load_quietly(model):
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(directory)


def tokenize_texts(tokenizer: Any, texts: Sequence[str], model_name: str, **options: Any) -> dict[str, Tensor]:
    """Tokenize and truncate texts.

    Args:
        tokenizer: A tokenizer of transformers.
        texts: The texts.
        model_name: For the error message.
        **options: Passed to the tokenizer, such as `padding`.

    Returns:
        The model's inputs, each (text_count, token_count).

    Raises:
        InputError: If a text has characters outside the vocabulary. They all map to one token, so different
            class names would get the same embedding.
    """
    inputs = dict(tokenizer(list(texts), truncation=True, return_tensors="pt", **options))
    unknown_id = tokenizer.unk_token_id
    if unknown_id not in (None, tokenizer.eos_token_id, tokenizer.pad_token_id):  # CLIP has one id for all three
        for text, token_ids in zip(texts, inputs["input_ids"]):
            if unknown_id in token_ids:
                raise InputError(f"{model_name} cannot read {text!r}. Give the name in English words.")
    return inputs
