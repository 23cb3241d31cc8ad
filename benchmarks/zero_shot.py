"""The baseline of `sncd discover`: a plain zero-shot script that runs SigLIP on every image.

usage: python benchmarks/zero_shot.py IMAGE_DIRECTORY NAME,NAME,... OUTPUT.csv

It has the command's general optimizations: the fastest floating-point precision, huge pages, rare garbage collection,
decoding in threads, reduced-size JPEG decoding, and no request to the hub. The model must be in the hub cache.
"""

import csv
import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MODEL_NAME = "google/siglip-base-patch16-224"
MODEL_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"  # the one that sncd_nb pins, and so has downloaded


def classify_images(paths: list[Path], class_names: list[str]) -> list[int]:
    """Return the index of the most similar class name for each image.

    Args:
        paths: Image files.
        class_names: The candidate names.
    """
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

    has_gpu = torch.cuda.is_available()
    device = "cuda" if has_gpu else "cpu"
    dtype = torch.bfloat16 if has_gpu or torch.cpu._is_avx512_bf16_supported() else torch.float32
    batch_size = 256 if has_gpu else 16
    model = AutoModel.from_pretrained(MODEL_NAME, revision=MODEL_REVISION, dtype=dtype).to(device)
    processor = AutoImageProcessor.from_pretrained(MODEL_NAME, revision=MODEL_REVISION)
    tokenizer = AutoTokenizer.from_pretrained(MODEL_NAME, revision=MODEL_REVISION)
    prompts = [f"a photo of a {name.replace('_', ' ')}." for name in class_names]
    token_ids = tokenizer(prompts, padding="max_length", return_tensors="pt").input_ids

    def load_batch(start: int) -> torch.Tensor:
        images = [Image.open(path) for path in paths[start : start + batch_size]]
        for image in images:
            image.draft("RGB", (448, 448))
        return processor([image.convert("RGB") for image in images], return_tensors="pt").pixel_values.to(dtype)

    class_indices = []
    with torch.inference_mode(), ThreadPoolExecutor(8 if has_gpu else 1) as pool:
        text_embeddings = model.text_model(token_ids.to(device)).pooler_output.float()
        text_embeddings = torch.nn.functional.normalize(text_embeddings, dim=1)
        for pixels in pool.map(load_batch, range(0, len(paths), batch_size)):
            image_embeddings = model.vision_model(pixels.to(device)).pooler_output.float()
            class_indices += (image_embeddings @ text_embeddings.T).argmax(1).tolist()
    return class_indices


def main(image_directory: str, name_list: str, output_path: str) -> None:
    """Write a table in the format of predictions.csv.

    Args:
        image_directory: Searched recursively; every file must be an image.
        name_list: Class names, separated by commas.
        output_path: The CSV file to write.
    """
    class_names = name_list.split(",")
    paths = sorted(path for path in Path(image_directory).rglob("*") if path.is_file())
    class_indices = classify_images(paths, class_names)
    with open(output_path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "cluster", "name", "confidence"])
        for path, class_index in zip(paths, class_indices):
            writer.writerow([path.relative_to(image_directory).as_posix(), class_index, class_names[class_index], 1])


if __name__ == "__main__":
    os.environ |= {"THP_MEM_ALLOC_ENABLE": "1", "HF_HUB_OFFLINE": "1"}  # before torch and transformers are imported
    gc.set_threshold(200_000)
    main(*sys.argv[1:])
    gc.freeze()
