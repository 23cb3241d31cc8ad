import io
import random
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from helpers.samples import save_image
from sncd_nb.io.sources import load_unlabeled_images
from sncd_nb.runs.duplicates import DuplicatePair, find_duplicates, group_duplicates


@pytest.fixture(scope="module")
def photos():
    """The four quadrants of each shipped photograph: different images with similar colors and textures."""
    quadrants = []
    for file in sorted((files("sncd_nb") / "assets" / "photos").glob("*.jpg")):
        photo = Image.open(file).convert("RGB").resize((200, 200))
        quadrants += [photo.crop((left, top, left + 100, top + 100)) for left in (0, 100) for top in (0, 100)]
    return quadrants


def create_copy(image, generator):
    size = generator.randint(40, 150)
    buffer = io.BytesIO()
    image.resize((size, size)).save(buffer, "JPEG", quality=generator.randint(40, 95))
    return Image.open(buffer)


def find_index_pairs(images, indices=None):
    return {(pair.first_index, pair.second_index) for pair in find_duplicates(load_unlabeled_images(images), indices)}


def test_resized_recompressed_copies_are_the_only_pairs(photos):
    generator = random.Random(0)
    copies = [create_copy(photo, generator) for photo in photos]
    assert find_index_pairs(photos + copies) == {(index, index + len(photos)) for index in range(len(photos))}


def test_similar_garments_of_equal_size_are_no_copies():
    with np.load(files("sncd_nb") / "assets" / "fashion.npz") as arrays:
        assert find_index_pairs(list(map(Image.fromarray, arrays["test_images"][::5]))) == set()


def test_flat_images_match_by_color():
    images = [Image.new("RGB", (size, size), color) for size, color in [(20, "red"), (20, "blue"), (40, "red")]]
    assert find_index_pairs(images) == {(0, 2)}


def test_indices_restrict_the_search(photos):
    assert find_index_pairs([photos[0], photos[0], photos[1], photos[0]], [3, 1, 2]) == {(1, 3)}


def test_many_equal_images_form_one_group_with_few_pairs(photos):
    pairs = find_duplicates(load_unlabeled_images([photos[0]] * 300))
    assert len(pairs) <= 16 * 300
    assert len(set(group_duplicates(pairs, 300))) == 1


def test_unreadable_image_is_in_no_pair(photos, tmp_path):
    for name in "abc":
        save_image(tmp_path / f"{name}.png", photos[0])
    images = load_unlabeled_images(tmp_path)
    (tmp_path / "a.png").write_bytes(b"damaged")
    assert [(pair.first_index, pair.second_index) for pair in find_duplicates(images)] == [(1, 2)]


def test_groups_follow_chains():
    assert group_duplicates([DuplicatePair(0, 2, 1), DuplicatePair(2, 3, 1)], 5).tolist() == [0, 1, 0, 0, 2]
