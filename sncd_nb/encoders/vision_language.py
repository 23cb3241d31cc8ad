"""Images and texts in one embedding space, with SigLIP, CLIP or a similar model of transformers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors import safe_open
from torch import Tensor, nn

from ..base.configs import FrozenConfig
from ..base.errors import InputError
from ..io.decoding import resize_to_square
from ..io.images import ImageSet
from ..trainer.device import Device, Precision
from .extraction import embed_images, embed_texts
from .hub import TOKENIZER_FILES, access_model_files, find_checkpoint_files
from .inference import Inputs, normalize_pixels, prepare_network, run_inference
from .int8 import BlockLayout, quantize_blocks
from .loading import load_network, load_quietly, load_tokenizer, tokenize_texts
from .pretrained import PretrainedModel

_BLOCK_LAYOUT = BlockLayout(
    {"layer_norm1": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"], "layer_norm2": ["mlp.fc1"]},
    attention_output="self_attn.out_proj",
    activation="mlp.activation_fn",
    mlp_output="mlp.fc2",
)
_INT8_IMAGE_CHUNK_SIZE = 2
_INT8_TEXT_CHUNK_SIZE = 6
_MAX_PROCESSOR_ASPECT_RATIO = 32  # a processor that scales the shorter side would enlarge a longer strip without limit
_LOGIT_PARAMETERS = ("logit_scale", "logit_bias")


def _read_logit_parameters(path: Path) -> dict[str, float]:
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key).item() for key in set(file.keys()).intersection(_LOGIT_PARAMETERS)}
    tensors = torch.load(path, map_location="cpu", weights_only=True)
    return {key: tensors[key].item() for key in _LOGIT_PARAMETERS if key in tensors}


def _limit_image_shape(image: Image.Image) -> Image.Image:
    """Crop a very long image, and enlarge one so low that a processor would take its height for the channel axis."""
    width, height = (min(side, _MAX_PROCESSOR_ASPECT_RATIO * min(image.size)) for side in image.size)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    image = image.crop((left, top, left + width, top + height))
    return image.resize((4 * width, 4 * height)) if height <= 3 else image


def _store_tokens_first(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
    """Give SigLIP's pooling head its (batch, token, dim) input in the memory order that `nn.MultiheadAttention` uses.

    Under autocast, any other order makes PyTorch copy the projection weights once per token.
    """
    return (inputs[0].transpose(0, 1).contiguous().transpose(0, 1),)


def _get_pooled_output(output: Any) -> Tensor:
    return getattr(output, "pooler_output", output)  # transformers 4 returns the tensor itself


class VisionLanguageModel(PretrainedModel):
    """A dual encoder. Each tower is loaded when the cache first lacks one of its inputs.

    Args:
        name: Hub name or directory of a model with `get_image_features` and `get_text_features`.
        device: Where the model runs; None selects the fastest device.
        revision: The `revision` that a run recorded.
    """

    required_files = (
        ("config.json",),
        ("preprocessor_config.json", "processor_config.json"),  # transformers 5 saves the second
        TOKENIZER_FILES,
    )

    def __init__(self, name: str = FrozenConfig.image_text, device: Device = None, revision: str | None = None):
        super().__init__(name, device, revision)
        self.is_default = name == FrozenConfig.image_text
        self.is_quantizable = self.is_default

    @cached_property
    def _logit_parameters(self) -> dict[str, float]:
        """Read from the checkpoint, so that a full cache hit does not import transformers."""
        parameters: dict[str, float] = {}
        directory = self.directory
        with access_model_files(self.location):
            for path in find_checkpoint_files(directory):
                parameters.update(_read_logit_parameters(path))
        if "logit_scale" not in parameters:
            raise InputError(f"{self.name} is not an image-text model. Give one such as {FrozenConfig.image_text}.")
        return parameters

    @property
    def logit_scale(self) -> float:
        """The learned factor from cosine similarity to logit."""
        return torch.tensor(self._logit_parameters["logit_scale"]).exp().item()

    @property
    def logit_bias(self) -> float:
        """The learned offset of the logits; 0 for CLIP."""
        return self._logit_parameters.get("logit_bias", 0.0)

    def _load_tower(self, tower_name: str, other_tower_name: str) -> Any:
        _ = self._logit_parameters  # refuses other kinds of model
        is_cpu_bf16 = self.uses_int8 and self.float_precision is Precision.BF16  # where the fused attention is slow
        network = load_network(self, attn_implementation="eager" if is_cpu_bf16 else None)
        delattr(network, other_tower_name)
        if self.uses_int8:
            quantize_blocks(getattr(network, tower_name).encoder.layers, _BLOCK_LAYOUT, self.float_precision)
        prepare_network(network, self.name, self.device, self.float_precision)
        return network

    @cached_property
    def _vision_network(self) -> Any:
        network = self._load_tower("vision_model", "text_model")
        if network.config.model_type.startswith("siglip"):
            network.vision_model.head.register_forward_pre_hook(_store_tokens_first)
        return network

    @cached_property
    def _text_network(self) -> Any:
        return self._load_tower("text_model", "vision_model")

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self)

    @cached_property
    def _image_processor(self) -> Any:
        directory = self.directory
        with load_quietly(self):
            from transformers import AutoImageProcessor

            return AutoImageProcessor.from_pretrained(directory)

    def _process_image(self, image: Image.Image) -> Inputs:
        return self._image_processor(images=_limit_image_shape(image), return_tensors="pt")

    @cached_property
    def image_size(self) -> int:
        """Side of the vision tower's input in pixels."""
        wide, tall = (self._process_image(Image.new("RGB", size)) for size in [(64, 32), (32, 64)])
        if list(wide) != ["pixel_values"] or wide["pixel_values"].shape != tall["pixel_values"].shape:
            raise InputError(f"{self.name} has no fixed image size. Give a model such as {FrozenConfig.image_text}.")
        return max(wide["pixel_values"].shape[-2:])

    def preprocess_image(self, image: Image.Image) -> np.ndarray:
        """Prepare an image as the model's own processor does.

        Args:
            image: An RGB image.

        Returns:
            The processor's (3, image_size, image_size) floats. For the default model, (image_size, image_size, 3)
            uint8 with the same bicubic resizing, to be normalized on the device: stored runs hold those embeddings.
        """
        if self.is_default:
            return resize_to_square(image, self.image_size)
        return self._process_image(image)["pixel_values"][0].numpy()

    def encode_image_batch(self, pixels: Tensor) -> Tensor:
        """Compute (batch_size, dim) unnormalized embeddings, without the cache.

        Args:
            pixels: The stacked results of `preprocess_image`.
        """
        network = self._vision_network
        processor = self._image_processor

        def forward(pixels: Tensor) -> Tensor:
            if pixels.dtype == torch.uint8:
                pixels = normalize_pixels(pixels, torch.tensor(processor.image_mean), torch.tensor(processor.image_std))
            return _get_pooled_output(network.get_image_features(pixel_values=pixels))

        chunk_size = _INT8_IMAGE_CHUNK_SIZE if self.uses_int8 else None
        return run_inference(forward, {"pixels": pixels}, self.name, self.device, self.float_precision, chunk_size)

    def _tokenize(self, texts: Sequence[str]) -> Inputs:
        config = self._text_network.config
        max_length = min(config.text_config.max_position_embeddings, self._tokenizer.model_max_length)
        if not config.model_type.startswith("siglip"):
            return tokenize_texts(self._tokenizer, texts, self.name, padding=True, max_length=max_length)
        # SigLIP 1 and 2 were trained on lower-case text, padded to the full length, with no attention mask.
        options = {"padding": "max_length", "max_length": max_length, "return_attention_mask": False}
        inputs = tokenize_texts(self._tokenizer, [text.lower() for text in texts], self.name, **options)
        return {"input_ids": inputs["input_ids"]}

    def encode_text_batch(self, texts: Sequence[str]) -> Tensor:
        """Compute (batch_size, dim) unnormalized embeddings, without the cache.

        Args:
            texts: The texts.
        """
        network = self._text_network

        def forward(**inputs: Tensor) -> Tensor:
            return _get_pooled_output(network.get_text_features(**inputs))

        chunk_size = _INT8_TEXT_CHUNK_SIZE if self.uses_int8 else None
        return run_inference(forward, self._tokenize(texts), self.name, self.device, self.float_precision, chunk_size)

    def encode_images(self, images: ImageSet) -> Tensor:
        """Return (image_count, dim) unit vectors, from the cache where possible.

        Args:
            images: Images that are known to be readable.
        """
        embeddings, failures = embed_images(self, images, f"{self.cache_key} image")
        if failures:
            index = min(failures)
            raise InputError(f"{images.ids[index]} became unreadable during the run ({failures[index]}). Run again.")
        return F.normalize(embeddings, dim=1)

    def create_index_encoder(self, images: ImageSet) -> Callable[[Tensor], Tensor]:
        """Return a function from (count,) indices to (count, dim) unit vectors, for embedding images on demand.

        Args:
            images: The images that the indices refer to.
        """
        return lambda indices: self.encode_images(images.select(indices.tolist()))

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        """Return (text_count, dim) unit vectors, from the cache where possible.

        Args:
            texts: The texts.
        """
        return F.normalize(embed_texts(self.encode_text_batch, texts, self.cache_key), dim=1)

    def compute_logits(self, image_embeddings: Tensor, text_embeddings: Tensor) -> Tensor:
        """Return the (image_count, text_count) logits.

        Args:
            image_embeddings: (image_count, dim) unit vectors.
            text_embeddings: (text_count, dim) unit vectors.
        """
        return self.logit_scale * image_embeddings @ text_embeddings.T + self.logit_bias
