"""Tiny models with random weights, saved by their own libraries."""

import string

import torch

WORDS = ["a", "photo", "of", "cat", "dog", "looks", "like", "."]
TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def create_tokenizer():
    """A case-sensitive word-level tokenizer that appends an end token."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokens = ["[PAD]", "[UNK]", "[MASK]", "[END]", "Cat", *dict.fromkeys([*WORDS, *string.ascii_lowercase])]
    backend = Tokenizer(models.WordLevel({token: index for index, token in enumerate(tokens)}, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing(single="$A [END]", special_tokens=[("[END]", 3)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="[PAD]",
        unk_token="[UNK]",
        mask_token="[MASK]",
        eos_token="[END]",
        model_max_length=16,
        model_input_names=["input_ids", "attention_mask"],
    )


def save_dual_encoder(directory, family, **save_options):
    """Save a `clip` or `siglip` model with its processor, and return both."""
    import transformers

    torch.manual_seed(0)
    text_config = TOWER | {"vocab_size": 64, "max_position_embeddings": 16}
    text_config |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    vision_config = TOWER | {"image_size": 32, "patch_size": 16}
    if family == "clip":
        config = transformers.CLIPConfig(text_config=text_config, vision_config=vision_config, projection_dim=8)
        image_processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
        processor = transformers.CLIPProcessor(image_processor, create_tokenizer())
    else:
        config = transformers.SiglipConfig(text_config=text_config, vision_config=vision_config)
        image_processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32}, resample=2)
        processor = transformers.SiglipProcessor(image_processor, create_tokenizer())
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(directory, **save_options)
    processor.save_pretrained(directory)
    return network, processor


def save_bert(directory):
    """Save a BERT encoder with its tokenizer, and return both."""
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    network = BertModel(BertConfig(vocab_size=64, max_position_embeddings=16, **TOWER)).eval()
    tokenizer = create_tokenizer()
    network.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return network, tokenizer


def save_timm_model(directory, architecture, **model_args):
    """Save a timm model as timm publishes it, and return it."""
    import timm
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    network = timm.create_model(architecture, num_classes=0, **model_args).eval()
    save_for_hf(network, directory, model_args=model_args, safe_serialization=True)
    return network
