import numpy as np
from PIL import Image

from helpers.fake_review_run import FakeRun
from sncd_nb.review.bundle import extract_data
from sncd_nb.review.report import MAX_THUMBNAIL_COUNT, render_report
from sncd_nb.review.snapshot import DatasetIssue, IssueKind, SpotCheck
from sncd_nb.review.thumbnails import encode_thumbnail


def test_large_report_is_bounded_and_covers_clusters_spot_checks_and_issues():
    issues = [DatasetIssue("50001.jpg", IssueKind.DUPLICATE, "n1", "50002.jpg", 1.0)]
    run = FakeRun(100_000, 200, spot_checks=[SpotCheck(50_000, "n0")], issues=issues)
    report = render_report(run.get_snapshot(), run.load_image)
    indices = set(map(int, extract_data(report)["thumbnails"]))
    assert len(indices) <= MAX_THUMBNAIL_COUNT
    assert len(report) < 8e6
    assert {index % 200 for index in indices} == set(range(200))
    assert {50_000, 50_001, 50_002} <= indices


def test_report_without_images_keeps_thumbnails_and_shows_new_answers():
    run = FakeRun(images_hash="a", features=np.eye(60))
    previous_report = render_report(run.get_snapshot(), run.load_image)
    run.answer("1.jpg", "lynx")
    data = extract_data(render_report(run.get_snapshot(), None, previous_report))
    assert data["snapshot"]["names"][1] == "lynx"
    assert data["thumbnails"] == extract_data(previous_report)["thumbnails"]
    assert len(data["thumbnails"]) == len(data["coordinates"]) == 60


def test_thumbnails_of_other_images_are_not_reused():
    run = FakeRun(images_hash="a")
    previous_report = render_report(run.get_snapshot(), run.load_image)
    assert (
        extract_data(render_report(FakeRun(images_hash="b").get_snapshot(), None, previous_report))["thumbnails"] == {}
    )


def test_thumbnail_drops_jpeg_comment():
    image = Image.new("RGB", (400, 300))
    image.info["comment"] = b"private note"
    jpeg = encode_thumbnail(lambda index, size: image, 0, 100)
    assert jpeg.startswith(b"\xff\xd8")
    assert b"private note" not in jpeg
