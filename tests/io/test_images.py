import hashlib

from helpers.samples import create_image, save_image, write_broken_images, zip_directory
from sncd_nb.io.batches import hash_images, read_batches
from sncd_nb.io.sources import load_labeled_images, load_unlabeled_images


def test_compute_hash_of_a_file_is_its_truncated_sha256(tmp_path):
    file = save_image(tmp_path / "a.jpg")
    assert load_unlabeled_images(file).compute_hash(0) == hashlib.sha256(file.read_bytes()).hexdigest()[:32]


def test_compute_hash_of_an_image_in_memory_covers_size_and_pixels():
    expected = hashlib.sha256(b"(96, 64)" + create_image().tobytes()).hexdigest()[:32]
    assert load_unlabeled_images([create_image()]).compute_hash(0) == expected


def test_read_content_returns_the_bytes_of_a_zip_member(tmp_path):
    file = save_image(tmp_path / "data/a.jpg")
    assert load_unlabeled_images(zip_directory(tmp_path / "data")).read_content(0) == file.read_bytes()


def test_drop_failed_lists_each_unreadable_file_with_its_reason(tmp_path):
    save_image(tmp_path / "lynx/1.jpg")
    save_image(tmp_path / "okapi/1.jpg")
    reasons = write_broken_images(tmp_path / "lynx") | {"camera.NEF": "convert it", "absent.jpg": "broken link"}
    (tmp_path / "lynx/camera.NEF").write_bytes(b"raw")
    (tmp_path / "lynx/absent.jpg").symlink_to("nowhere")
    images = load_labeled_images(tmp_path)
    failures = {}
    list(read_batches(lambda index: images.open_image(index, 16), range(len(images)), 2, failures, "decoding"))
    readable = images.drop_failed(failures)
    assert (readable.ids, readable.labels) == (["lynx/1.jpg", "okapi/1.jpg"], ["lynx", "okapi"])
    assert len(readable.skipped) == len(reasons)
    for name, reason in reasons.items():
        assert reason in readable.skipped[f"lynx/{name}"]


def test_hash_images_keeps_hashes_aligned_after_a_failure(tmp_path):
    (tmp_path / "a.jpg").touch()
    file = save_image(tmp_path / "b.jpg")
    images = hash_images(load_unlabeled_images(tmp_path))
    assert (images.ids, list(images.skipped)) == (["b.jpg"], ["a.jpg"])
    assert images.hashes == [load_unlabeled_images(file).compute_hash(0)]


def test_add_and_select_keep_the_intensity_window():
    window = {"uint16": [0, 4095]}
    images = load_unlabeled_images([create_image()]).with_intensity_window(window)
    assert (images + images).select([1]).intensity_window == window
