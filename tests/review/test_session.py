import json

import pytest

from helpers.fake_review_run import FakeRun
from sncd_nb.review.session import ReviewSession

EDIT = {"action": "name", "paths": ["1.jpg"], "name": "x"}


def send_request(run, **request):
    session = ReviewSession(run.get_snapshot, run.apply_edit, None)
    return json.loads(session.handle_request(json.dumps({"id": 1, **request})))


@pytest.mark.parametrize(
    "edit",
    [
        {"action": "name"},
        EDIT | {"paths": [1]},
        EDIT | {"paths": []},
        "undo",
        {"action": "draw_spot_checks", "count": 0},
    ],
)
def test_invalid_edit_is_refused(edit):
    run = FakeRun()
    assert "not a valid edit" in send_request(run, type="edit", edit=edit)["error"]
    assert run.received_edits == []


def test_read_only_run_refuses_edits():
    run = FakeRun(editable=False)
    assert "does not accept" in send_request(run, type="edit", edit=EDIT)["error"]
    assert run.received_edits == []


def test_unexpected_error_reaches_the_page():
    assert send_request(FakeRun(), type="edit", edit={"action": "undo"})["error"].startswith("IndexError")


def test_paths_are_sent_only_if_the_page_lacks_them():
    first_response = send_request(FakeRun(), type="snapshot")
    paths_hash = first_response["snapshot"]["pathsHash"]
    assert len(first_response["paths"]) == 60
    assert "paths" not in send_request(FakeRun(), type="snapshot", pathsHash=paths_hash)
    assert len(send_request(FakeRun(61), type="snapshot", pathsHash=paths_hash)["paths"]) == 61
