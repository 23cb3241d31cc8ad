"""Embeddings of class names from text-only models."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..base.errors import require_extra
from ..io.names import normalize_class_name
from ..trainer.device import Device, Precision
from .extraction import embed_texts
from .hub import TOKENIZER_FILES, RequiredFiles
from .inference import report_out_of_memory, run_inference
from .loading import load_network, load_quietly, load_tokenizer, tokenize_texts
from .pretrained import PretrainedModel

MPNET = "sentence-transformers/all-mpnet-base-v2"
BERT = "google-bert/bert-base-uncased"
# The sentence model captures a name's topic; BERT's state at the mask captures what the object resembles.
DEFAULT_TEMPLATES = {
    MPNET: ("a photo of a {}", "what does a {} look like?", "a {} in its usual surroundings"),
    BERT: (
        "a {} looks like a [MASK].",
        "a {} is a kind of [MASK].",
        "a photo of a {} and a [MASK].",
        "a {} is about the size of a [MASK].",
    ),
}


class TextEncoder(PretrainedModel):
    """An encoder of transformers, in fp32. It pools the state at `[MASK]` if a text has one, and else the mean state.

    Args:
        name: Hub name or directory.
        templates: Format strings with one `{}` for the class name.
        device: Where the model runs; None selects the fastest device.
        revision: The `revision` that a run recorded.
    """

    required_files: RequiredFiles = (("config.json",), TOKENIZER_FILES)

    def __init__(
        self, name: str, templates: Sequence[str] = ("{}",), device: Device = None, revision: str | None = None
    ):
        super().__init__(name, device, revision)
        self.templates = templates
        self.float_precision = Precision.FP32

    @cached_property
    def _network(self) -> Any:
        with report_out_of_memory(self.name, self.device):
            return load_network(self).to(self.device)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self)

    def encode_text_batch(self, texts: Sequence[str]) -> Tensor:
        """Compute (batch_size, dim) unit vectors, without the cache.

        Args:
            texts: The texts.
        """
        network = self._network
        inputs = tokenize_texts(self._tokenizer, texts, self.name, padding=True)
        mask_token_id = self._tokenizer.mask_token_id

        def forward(**inputs: Tensor) -> Tensor:
            is_mask = inputs["input_ids"] == (-1 if mask_token_id is None else mask_token_id)
            weights = torch.where(is_mask.any(1, keepdim=True), is_mask, inputs["attention_mask"])
            return F.normalize((network(**inputs).last_hidden_state * weights[..., None]).sum(1), dim=1)

        return run_inference(forward, inputs, self.name, self.device, self.float_precision)

    def encode_class_names(self, class_names: Sequence[str]) -> list[Tensor]:
        """Return (class_count, dim) unit vectors for each template, from the cache where possible.

        Args:
            class_names: The names to insert into the templates.
        """
        texts = [template.format(normalize_class_name(name)) for template in self.templates for name in class_names]
        embeddings = embed_texts(self.encode_text_batch, texts, f"{self.cache_key} {type(self).__name__}")
        return list(embeddings.split(len(class_names)))


class SentenceEncoder(TextEncoder):
    """A sentence-transformers model, with its own pooling and projection layers. Takes `TextEncoder`'s arguments."""

    required_files = (("modules.json",),)

    @cached_property
    def _network(self) -> Any:
        require_extra("sentence_transformers", "sentence-transformers", f"The sentence model {self.name}")
        directory = self.directory
        with load_quietly(self):
            from sentence_transformers import SentenceTransformer

            network = SentenceTransformer(str(directory), device="cpu")
        return network.float().to(self.device)

    def encode_text_batch(self, texts: Sequence[str]) -> Tensor:
        """Compute (batch_size, dim) unit vectors, without the cache.

        Args:
            texts: The texts.
        """
        with report_out_of_memory(self.name, self.device):
            network = self._network
            if callable(network.tokenizer):  # static embedding models have a bare tokenizer
                tokenize_texts(network.tokenizer, texts, self.name, padding=True)  # refuses unknown characters
            return torch.from_numpy(network.encode(list(texts), normalize_embeddings=True, show_progress_bar=False))


def create_text_encoders(name: str | None = None, device: Device = None) -> list[TextEncoder]:
    """Create the text encoders of a run.

    Args:
        name: A sentence-transformers model, which embeds the bare class names. None selects the two default models,
            with `DEFAULT_TEMPLATES`.
        device: Where they run; None selects the fastest device.
    """
    if name is None:
        return [TextEncoder(model_name, templates, device) for model_name, templates in DEFAULT_TEMPLATES.items()]
    return [SentenceEncoder(name, device=device)]


def compute_text_views(class_names: Sequence[str], encoders: Sequence[TextEncoder] = ()) -> list[Tensor]:
    """Return (class_count, dim) unit vectors for each template of each encoder.

    Args:
        class_names: The names to embed.
        encoders: By default, `create_text_encoders()`.
    """
    return [view for encoder in encoders or create_text_encoders() for view in encoder.encode_class_names(class_names)]
