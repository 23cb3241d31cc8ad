"""Image encoders: any timm model, or a user's own module."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..base.configs import FrozenConfig
from ..base.errors import InputError
from ..io.decoding import resize_to_square
from ..io.images import ImageSet
from ..trainer.device import Device, Precision, seeded, select_device
from .dinov2 import compute_padded_size, crop_position_embeddings
from .extraction import embed_images
from .hub import access_model_files
from .inference import normalize_pixels, prepare_network, report_out_of_memory, run_inference
from .int8 import BlockLayout, quantize_blocks
from .pretrained import PretrainedModel

DEFAULT_IMAGE_SIZE = 112

_PLAIN_DINOV2_PATTERN = re.compile(r"vit_(small|base|large)_patch14_dinov2\.lvd142m")
_BLOCK_LAYOUT = BlockLayout({"norm1": ["attn.qkv"], "norm2": ["mlp.fc1"]}, "attn.proj", "mlp.act", "mlp.fc2")
_INT8_CHUNK_PIXELS = 12 * 112**2


class ImageEncoder(Protocol):
    """What a run needs from the model whose features it clusters.

    Attributes:
        name: Recorded with the run.
        device: Where the model runs.
        block_count: Number of equally wide blocks in a feature vector.
    """

    name: str
    device: torch.device
    block_count: int

    @property
    def revision(self) -> str:
        """Identifies the weights."""

    def encode_images(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """Return (readable_count, dim) features of the readable images, and the reason for each other index.

        Args:
            images: The images.
        """


class TimmImageEncoder(PretrainedModel):
    """A pretrained timm model. The whole image is resized to a square, because an object may be near an edge.

    The feature is the pooled output. For DINOv2 it has two blocks: the class token, then the mean patch token.

    Args:
        config: Its `backbone` is a timm model name, hub name or directory. `image_size`, `lanczos` and `centred` set
            the preprocessing.
        device: Where the model runs; None selects the fastest device.
        revision: The `revision` that a run recorded.
    """

    needs_checkpoint = False

    def __init__(self, config: FrozenConfig, device: Device = None, revision: str | None = None):
        super().__init__(config.backbone, device, revision)
        self.config = config
        self._is_registry_name = not self.is_local and "/" not in self._source
        self._is_dinov2 = "_dinov2" in self.name
        self.block_count = 2 if self._is_dinov2 else 1
        self.is_quantizable = self._is_registry_name and bool(_PLAIN_DINOV2_PATTERN.fullmatch(self._source))
        # A transformer would drop the pixels that do not fill a patch.
        patch_match = re.search(r"patch(\d+)", self.name)
        patch_size = int(patch_match[1]) if patch_match else 1
        size = config.image_size or DEFAULT_IMAGE_SIZE
        self.requested_size = size + -size % patch_size

    @cached_property
    def location(self) -> str:
        """The hub repository or the directory."""
        if not self._is_registry_name:
            return self._source
        if _PLAIN_DINOV2_PATTERN.fullmatch(self._source):  # known without importing timm
            return f"timm/{self._source}"
        import timm

        if not timm.is_model_pretrained(self._source) or not timm.get_pretrained_cfg(self._source).hf_hub_id:
            raise InputError(f"timm has no pretrained model {self.name!r}. See `timm.list_models(pretrained=True)`.")
        return timm.get_pretrained_cfg(self._source).hf_hub_id

    def create_network(self, **options: Any) -> Any:
        """Load timm's model at `revision`, without a classifier, in fp32 on the CPU.

        Args:
            **options: For `timm.create_model`, such as `img_size`.
        """
        import timm

        if self.is_local:
            timm_name = f"local-dir:{self.directory}"
        elif self._is_registry_name:
            timm_name = self._source
            options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{self.location}@{self.revision}"}
        else:
            timm_name = f"hf-hub:{self.location}@{self.revision}"
        with access_model_files(self.location), seeded(0):  # initialization must not advance the caller's generator
            return timm.create_model(timm_name, pretrained=True, num_classes=0, **options).eval()

    def _load_dinov2(self) -> tuple[Any, int]:
        size = self.requested_size
        network = self.create_network(img_size=compute_padded_size(size) if self.config.centred else size)
        crop_position_embeddings(network, size)
        return network, size

    def _load_other_architecture(self) -> tuple[Any, int]:
        """Try the requested size: timm has no flag for architectures that only run at their training size."""
        network = self.create_network()
        size = self.requested_size
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():  # timm warns as it resamples positions
                has_fixed_size = network.pretrained_cfg.get("fixed_input_size")
                resized_network = self.create_network(img_size=size) if has_fixed_size else network
                resized_network(torch.zeros(1, 3, size, size))
        except (AssertionError, RuntimeError, TypeError, ValueError):
            return network, network.pretrained_cfg["input_size"][-1]
        return resized_network, size

    @cached_property
    def _network_and_size(self) -> tuple[Any, int]:
        with access_model_files(self.location):
            network, size = self._load_dinov2() if self._is_dinov2 else self._load_other_architecture()
        if self.uses_int8:
            quantize_blocks(network.blocks, _BLOCK_LAYOUT, self.float_precision)
            for block in network.blocks:
                block.attn.fused_attn = self.float_precision is Precision.FP32  # the fused CPU kernel is slow in bf16
        prepare_network(network, self.name, self.device, self.float_precision)
        return network, size

    @property
    def image_size(self) -> int:
        """`requested_size`, or the training size of an architecture that cannot run at that. Loads the model."""
        return self._network_and_size[1]

    def preprocess_image(self, image: Image.Image) -> np.ndarray:
        """Resize an image to (image_size, image_size, 3) uint8.

        Args:
            image: An RGB image.
        """
        return resize_to_square(image, self.image_size, self.config.lanczos)

    def encode_image_batch(self, pixels: Tensor) -> Tensor:
        """Compute (batch_size, dim) features, without the cache.

        Args:
            pixels: (batch_size, image_size, image_size, 3) uint8.
        """
        network, image_size = self._network_and_size
        mean = torch.tensor(network.pretrained_cfg["mean"])
        std = torch.tensor(network.pretrained_cfg["std"])

        def forward(pixels: Tensor) -> Tensor:
            inputs = normalize_pixels(pixels, mean, std)
            if not self._is_dinov2:
                return network(inputs)
            tokens = network.forward_features(inputs).float()
            return torch.cat([tokens[:, 0], tokens[:, network.num_prefix_tokens :].mean(1)], dim=1)

        chunk_size = max(1, _INT8_CHUNK_PIXELS // image_size**2) if self.uses_int8 else None
        return run_inference(forward, {"pixels": pixels}, self.name, self.device, self.float_precision, chunk_size)

    def encode_images(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """Compute features, or read them from the cache.

        Args:
            images: The images.

        Returns:
            (readable_count, dim) features of the readable images in order, and the reason for each other index.
        """
        cache_key = f"{self.cache_key} {self.requested_size} {'lanczos' if self.config.lanczos else 'bicubic'}"
        if self._is_dinov2:
            cache_key += " centred" if self.config.centred else " resampled"
        return embed_images(self, images, cache_key)


class ModuleImageEncoder:
    """A user's module. Its code cannot be fingerprinted, so its features are never cached.

    Args:
        module: Maps (batch_size, 3, image_size, image_size) floats in [0, 1] to (batch_size, dim). It runs in
            evaluation mode and in its own dtype, and is left on its device and in its mode.
        config: `image_size` and `lanczos` set the preprocessing.
        device: Where the module runs; None selects the fastest device.
    """

    block_count = 1

    def __init__(self, module: nn.Module, config: FrozenConfig, device: Device = None):
        self.module = module
        self.config = config
        self.name = type(module).__name__
        self.device = select_device(device)
        self.image_size = config.image_size or DEFAULT_IMAGE_SIZE

    @property
    def revision(self) -> str:
        """A hash of the module's current state dict."""
        digest = hashlib.sha256()
        for key, value in self.module.state_dict().items():
            if isinstance(value, Tensor):
                digest.update(f"{key} {tuple(value.shape)} {value.dtype}".encode())
                digest.update(value.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:40]

    @contextmanager
    def _prepare_module(self) -> Iterator[None]:
        training_modes = {submodule: submodule.training for submodule in self.module.modules()}
        first_tensor = next(chain(self.module.parameters(), self.module.buffers()), None)
        original_device = self.device if first_tensor is None else first_tensor.device
        try:
            with report_out_of_memory(self.name, self.device):
                self.module.eval().to(self.device)
            yield
        finally:
            self.module.to(original_device)
            for submodule, is_training in training_modes.items():
                submodule.training = is_training

    def preprocess_image(self, image: Image.Image) -> np.ndarray:
        """Resize an image to (image_size, image_size, 3) uint8.

        Args:
            image: An RGB image.
        """
        return resize_to_square(image, self.image_size, self.config.lanczos)

    def encode_image_batch(self, pixels: Tensor) -> Tensor:
        """Compute (batch_size, dim) features.

        Args:
            pixels: (batch_size, image_size, image_size, 3) uint8.
        """
        float_dtypes = (parameter.dtype for parameter in self.module.parameters() if parameter.is_floating_point())
        dtype = next(float_dtypes, torch.float32)

        def forward(pixels: Tensor) -> Tensor:
            features = self.module((pixels.permute(0, 3, 1, 2).contiguous() / 255).to(dtype))
            if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != len(pixels):
                actual = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
                raise InputError(f"{self.name} must return a tensor of shape ({len(pixels)}, dim), got {actual}.")
            return features

        return run_inference(forward, {"pixels": pixels}, self.name, self.device, Precision.FP32)

    def encode_images(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """Compute features.

        Args:
            images: The images.

        Returns:
            (readable_count, dim) features of the readable images in order, and the reason for each other index.
        """
        with self._prepare_module():
            return embed_images(self, images, cache_key=None)
