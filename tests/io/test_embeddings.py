from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from helpers.samples import save_image
from sncd_nb.base.errors import InputError
from sncd_nb.io.decoding import UnreadableImageError
from sncd_nb.io.embeddings import read_embeddings
from sncd_nb.io.sources import attach_embeddings, load_labeled_images, load_unlabeled_images

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IDS = ["a/1.jpg", "b/1.jpg", "c.jpg"]
VECTORS = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
FRAME = pd.DataFrame(VECTORS, index=IDS)
NAMED_FRAME = FRAME.set_axis(list("abcdefgh"), axis=1).rename_axis("path")
LIST_FRAME = pd.DataFrame({"path": IDS, "embedding": VECTORS.tolist(), "width": 640})
SIZES = {"width": [640, 800, 4000], "height": [480, 600, 3000]}


def from_file(name, write, **options):
    """Return a function that calls `write(name, **options)` and returns `name`."""

    def create():
        write(name, **options)
        return name

    return create


def save_with_title(path):
    Path(path).write_text("Embeddings, May 2024\n\n" + FRAME.add_prefix("x").to_csv(sep=";"))


WITH_PATHS = {
    "index": lambda: FRAME,
    "column": lambda: FRAME.rename_axis("file").reset_index(),
    "lists": lambda: LIST_FRAME,
    "series": lambda: pd.Series(list(VECTORS), index=IDS),
    "mapping": lambda: dict(zip(map(Path, IDS), torch.tensor(VECTORS))),
    "frame with sizes": lambda: FRAME.add_prefix("embedding_").assign(**SIZES),
    "to_pandas": lambda: pd.DataFrame({"image": [{"bytes": None, "path": path} for path in IDS], "x": list(VECTORS)}),
    "npz": from_file("e.npz", np.savez, paths=IDS, labels=list("xyz"), x=VECTORS),
    "npz of rows": from_file("e.npz", np.savez, **dict(zip(IDS, VECTORS))),
    "csv": from_file("e.csv", FRAME.to_csv),
    "csv with two indexes": from_file("e.csv", FRAME.rename_axis("path").reset_index().to_csv),
    "csv with ids": from_file("e.csv", FRAME.rename_axis("path").assign(id=[7, 8, 9], width=640).to_csv),
    "csv with labels": from_file("e.csv", FRAME.add_prefix("x").assign(label=[7, 8, 9]).to_csv),
    "csv with sizes": from_file("e.csv", FRAME.add_prefix("embedding_").assign(**SIZES).to_csv),
    "csv with flags": from_file("e.csv", FRAME.add_prefix("e").assign(masked=0, selected=[0, 1, 1]).to_csv),
    "csv with boxes": from_file("e.csv", FRAME.add_prefix("e").assign(x1=0.5, x2=0.7, y1=0.1, y2=0.9).to_csv),
    "csv with named features": from_file("e.csv", NAMED_FRAME.to_csv),
    "csv of lists": from_file("e.csv", LIST_FRAME.to_csv, index=False),
    "csv of arrays": from_file("e.csv", LIST_FRAME.assign(embedding=list(VECTORS)).to_csv),
    "csv of NumPy scalars": from_file("e.csv", LIST_FRAME.assign(embedding=list(map(list, VECTORS))).to_csv),
    "csv of tuples": from_file("e.csv", LIST_FRAME.assign(embedding=list(map(tuple, VECTORS.tolist()))).to_csv),
    "csv with two columns of text": from_file("e.csv", FRAME.assign(site="north", split="train").to_csv),
    "lists as text": lambda: LIST_FRAME.astype(str),
    "paths beside an index of text": lambda: LIST_FRAME.set_axis(list("xyz")),
    "paths beside an index of dates": lambda: LIST_FRAME.set_axis(pd.date_range("2024", periods=3)),
    "multi-index": lambda: LIST_FRAME.assign(site="north").set_index(["site", "path"]),
    "index beside class names": lambda: FRAME.assign(name=list("aab")),
    "csv with a title": from_file("e.csv", save_with_title),
    "csv from R": from_file("e.csv", FRAME.add_prefix("V").to_csv, index_label=False),
    "csv without header": from_file("e.csv", FRAME.to_csv, header=False),
    "decimal commas": from_file("e.csv", FRAME.add_prefix("x").to_csv, sep=";", decimal=","),
    "decimal commas without header": from_file("e.csv", FRAME.to_csv, sep=";", decimal=",", header=False),
    "csv with a total": from_file("e.csv", pd.concat([FRAME, FRAME.sum().to_frame("Total").T]).to_csv),
    "xlsx": from_file("e.xlsx", FRAME.to_excel),
}
WITHOUT_PATHS = {
    "array": lambda: VECTORS,
    "list": VECTORS.tolist,
    "tensor": lambda: torch.tensor(VECTORS, requires_grad=True),
    "frame": lambda: pd.DataFrame(VECTORS),
    "npy": from_file("e.npy", np.save, arr=VECTORS),
    "npz": from_file("e.npz", np.savez, x=VECTORS),
    "csv": from_file("e.csv", pd.DataFrame(VECTORS).to_csv),
    "csv without index": from_file("e.csv", pd.DataFrame(VECTORS).to_csv, index=False),
    "csv of lists": from_file("e.csv", LIST_FRAME[["embedding"]].to_csv, index=False),
    "savetxt": from_file("e.csv", np.savetxt, X=VECTORS),
}


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("create", WITH_PATHS.values(), ids=WITH_PATHS)
def test_read_embeddings_matches_rows_by_path(create):
    images = load_unlabeled_images(create())
    assert images.ids == IDS
    assert np.allclose(images.embeddings, VECTORS)
    assert np.allclose(read_embeddings(create(), ["/images/c.jpg", "/images/a/1.jpg"])[1], VECTORS[[2, 0]])


@pytest.mark.parametrize("create", WITHOUT_PATHS.values(), ids=WITHOUT_PATHS)
def test_read_embeddings_matches_rows_without_paths_by_order(create):
    images = load_unlabeled_images(create())
    assert images.ids == ["0", "1", "2"]
    assert np.allclose(images.embeddings, VECTORS)
    assert np.allclose(read_embeddings(create(), IDS)[1], VECTORS)


@pytest.mark.parametrize(
    "metadata",
    [
        {"bbox": [[0, 0, 8, 8]] * 3},
        {"position": [[52.5, 13.4]] * 3},
        {"x1": 0.5, "x2": 0.7},
        {"tag1": "a", "tag2": "b", **SIZES},
    ],
    ids=["bounding box", "position", "numbered columns", "numbered text"],
)
def test_load_unlabeled_images_does_not_take_metadata_for_embeddings(metadata):
    for path in IDS:
        save_image(path)
    frame = pd.DataFrame({"path": IDS, **metadata})
    frame.to_csv("images.csv", index=False)
    for source in [frame, "images.csv"]:
        images = load_unlabeled_images(source)
        assert (images.ids, images.embeddings) == (IDS, None)


def test_load_unlabeled_images_reads_quantized_embeddings_from_a_frame_and_its_file():
    frame = (FRAME * 40).astype(int)
    frame.to_csv("e.csv")
    for source in [frame, "e.csv"]:
        assert np.array_equal(load_unlabeled_images(source).embeddings, frame)


def test_load_unlabeled_images_refuses_abbreviated_arrays():
    LIST_FRAME.assign(embedding=[np.ones(2000)] * 3).to_csv("e.csv")
    with pytest.raises(InputError, match="abbreviated"):
        load_unlabeled_images("e.csv")


def test_read_embeddings_reports_ignored_columns():
    with pytest.warns(UserWarning, match="'embedding 0' to 'embedding 7' .* ignoring 'width', 'height'"):
        read_embeddings(WITH_PATHS["csv with sizes"]())


def test_read_embeddings_matches_images_in_memory_by_order():
    with pytest.warns(UserWarning, match="by order"):
        assert np.allclose(read_embeddings(FRAME, ["0", "1", "2"])[1], VECTORS)


@pytest.mark.parametrize(
    "create, message",
    [
        (lambda: VECTORS[:2], "3 images and 2 embeddings"),
        (lambda: VECTORS[0], r"shape \(8,\)"),
        (lambda: VECTORS * [[1], [np.nan], [1]], "b/1.jpg holds NaN"),
        (lambda: VECTORS * [[1], [1], [0]], "c.jpg is all zeros"),
        (lambda: FRAME[:2], "1 image.* no embedding, such as c.jpg"),
        (lambda: FRAME.iloc[[0, 0, 1, 2]], "a/1.jpg has more than one"),
        (lambda: dict(zip(IDS, [VECTORS[0], VECTORS[1], VECTORS[2, :5]])), "have 5 numbers and others 8"),
        (lambda: NAMED_FRAME.assign(**SIZES), "'width', 'height' hold only integers"),
        (from_file("e.csv", FRAME.assign(**SIZES).to_csv, header=False), "column 10, column 11 hold only integers"),
        (lambda: FRAME.add_prefix("image").join(FRAME.add_prefix("text")), "two embeddings .*'image0' and 'text0'"),
        (from_file("e.csv", FRAME.mask(FRAME > 1).to_csv), "e.csv: line 2"),
        (from_file("e.csv", LIST_FRAME.assign(embedding=[np.ones(2000)] * 3).to_csv), "abbreviated"),
        (from_file("e.npy", np.save, arr=np.array([{}])), "e.npy: they hold Python objects"),
        (from_file("e.csv", FRAME.assign(**{"8": "1,234"}).to_csv), "line 2: .* thousands separators"),
        (lambda: LIST_FRAME.rename(columns={"path": "uri"}).assign(site="north"), "'uri' and 'site' .* 'path'"),
        (lambda: pd.DataFrame(VECTORS).assign(split="train"), "train has more .* remove the columns of text"),
        (from_file("e.csv", FRAME.assign(**{"8": [None, 0.5, 0.7]}).to_csv, na_rep="#N/A"), "line 2: .*#N/A"),
        (lambda: "e.pt", "Give a .npy, .npz or .csv"),
        (lambda: "absent.npz", "absent.npz.*No such file"),
    ],
)
def test_read_embeddings_states_the_fault(create, message):
    with pytest.raises(InputError, match=message):
        read_embeddings(create(), IDS)


@pytest.mark.parametrize(
    "source", [(VECTORS, list("aab")), {"a": VECTORS[:2], "b": VECTORS[2:]}, FRAME.assign(label=list("aab"))]
)
def test_load_labeled_images_accepts_embeddings(source):
    images = load_labeled_images(source)
    assert (images.labels, images.has_pixels) == (list("aab"), False)
    assert np.array_equal((images.drop_failed({0: "absent"}) + images.select([0])).embeddings, VECTORS[[1, 2, 0]])


def test_compute_hash_of_an_embedding_depends_on_its_values():
    images = load_unlabeled_images(VECTORS)
    assert images.compute_hash(2) == load_unlabeled_images(VECTORS[2:]).compute_hash(0) != images.compute_hash(0)


def test_open_image_refuses_an_embedding():
    with pytest.raises(UnreadableImageError, match="no pixels"):
        load_unlabeled_images(VECTORS).open_image(0, 8)


def test_attach_embeddings_separates_sets_with_equal_relative_paths():
    files = [save_image(path) for path in ["known/a/1.jpg", "new/a/1.jpg", "new/c.jpg"]]
    for source in [VECTORS, dict(zip(files[::-1], VECTORS[::-1]))]:
        known, new = attach_embeddings(source, load_labeled_images("known"), load_unlabeled_images("new"))
        assert np.array_equal(known.embeddings, VECTORS[:1])
        assert np.array_equal(new.embeddings, VECTORS[1:])
        assert new.has_pixels


@pytest.mark.parametrize("paths", [["trip/1.jpg", "trip 2/1.jpg", "zoo/1.jpg"], ["a/z.jpg", "a/more/1.jpg", "b/1.jpg"]])
def test_attach_embeddings_requires_paths_where_sort_orders_differ(paths):
    for path in paths:
        save_image(Path("new", path))
    images = load_unlabeled_images("new")
    with pytest.raises(InputError, match="order .* is ambiguous.*np.savez"):
        attach_embeddings(VECTORS, images)
    np.savez("e.npz", paths=paths, embeddings=VECTORS)
    assert np.array_equal(attach_embeddings("e.npz", images)[0].embeddings, VECTORS[[1, 0, 2]])


def test_attach_embeddings_follows_the_order_of_a_list():
    images = load_unlabeled_images([save_image(path) for path in ["trip/1.jpg", "trip 2/1.jpg", "a.jpg"]])
    assert np.array_equal(attach_embeddings(VECTORS, images)[0].embeddings, VECTORS)


def test_read_embeddings_refuses_a_workbook_row_with_an_empty_last_cell(write_workbook):
    with pytest.raises(InputError, match="line 2"):
        read_embeddings(write_workbook([["path", "x0", "x1", "x2"], ["a.jpg", 0.5, 0.7], ["b.jpg", 0.1, 0.2, 0.3]]))
