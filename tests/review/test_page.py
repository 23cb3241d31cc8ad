"""The review page in Chromium, on a fake run."""

import json
import threading
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from helpers.browser import (
    download_answers,
    open_tab,
    press_keys,
    read_csv_rows,
    read_downloaded_answers,
    type_in_dialog,
    wait_until_saved,
)
from helpers.fake_review_run import FakeRun
from sncd_nb.base.errors import InputError
from sncd_nb.io.decoding import UnreadableImageError
from sncd_nb.io.names import check_class_names, normalize_class_name
from sncd_nb.review.bundle import bundle_script
from sncd_nb.review.server import run_server
from sncd_nb.review.snapshot import ClusterSummary, DatasetIssue, EditAction, IssueKind, NameChange, SpotCheck

pytestmark = pytest.mark.slow
each_transport = pytest.mark.parametrize("is_served", [False, True], ids=["report", "server"])
MARKUP = "</script><u>x</u>$data"
ISSUES = [
    DatasetIssue("4.jpg", IssueKind.LABEL, "n1", "n0", 0.9),
    DatasetIssue("0.jpg", IssueKind.DUPLICATE, "n0", "3.jpg", 0.8),
    DatasetIssue("7.jpg", IssueKind.OUTLIER, "n1", "", 0.7),
]


def get_answers(page, run, is_served):
    wait_until_saved(page)
    return run.answers if is_served else read_downloaded_answers(page)


def get_tile_paths(page):
    return page.locator(".tile").evaluate_all("tiles => tiles.map(tile => tile.title)")


def create_features(image_count=60):
    return 10 * np.eye(3)[np.arange(image_count) % 3] + np.random.default_rng(0).normal(size=(image_count, 3))


@each_transport
def test_keyboard_answers_survive_reload(open_run, is_served):
    run = FakeRun()
    page = open_run(run, is_served)
    expect(page.locator(".card .badge")).to_have_text(["Needs a name", "Uncertain, 50%", "90% confident"])
    press_keys(page, "q 1 2")
    expect(page.locator(".option bdi")).to_have_text(["lion", "okapi", "n2", "n0", "n1"])
    press_keys(page, "0")
    type_in_dialog(page, "n", "  snow   leopard")
    press_keys(page, "ArrowRight 5 1")  # The typed name now has the shortcut 5.
    wait_until_saved(page)
    press_keys(page, "u")
    expect(page.locator(".path")).to_have_text("6.jpg")
    page.reload()
    expect(page.locator(".path")).to_have_text("4.jpg")
    expected = {"0.jpg": "n0", "1.jpg": "n2", "2.jpg": "", "3.jpg": "snow leopard", "5.jpg": "snow leopard"}
    assert get_answers(page, run, is_served) == expected
    open_tab(page, "Images")
    page.get_by_label("Filter").select_option("Your answers")
    expected_labels = [f"✓{name or 'none of these'}" for name in expected.values()]
    expect(page.locator(".tile .label.annotated")).to_have_text(expected_labels)


def test_next_round_follows_answers(open_run):
    page = open_run(FakeRun(), is_served=True)
    press_keys(page, "q" + " 1" * 10)
    expect(page.locator(".figure")).to_have_text("63% → 69%")
    press_keys(page, "Enter")
    expect(page.locator(".path")).to_have_text("10.jpg")


@each_transport
def test_cluster_actions_keep_other_answers(open_run, is_served):
    run = FakeRun(15)
    page = open_run(run, is_served)
    press_keys(page, "Home Enter Space Shift+ArrowRight 4")
    type_in_dialog(page, "r", "zebra")
    expected = {"2.jpg": "n0", "5.jpg": "n0", "8.jpg": "zebra", "11.jpg": "zebra", "14.jpg": "zebra"}
    assert get_answers(page, run, is_served) == expected
    open_tab(page, "Clusters")
    page.locator(".open", has_text="n1").click()
    type_in_dialog(page, "m", "n0")
    expect(page.locator(".card")).to_have_count(2)
    assert get_answers(page, run, is_served) == dict.fromkeys(run.paths, "n0") | expected


def test_split_is_undone_and_redone(open_run):
    page = open_run(FakeRun(), is_served=True)
    press_keys(page, "Home Enter s")
    expect(page.locator(".card.highlighted")).to_have_count(2)
    press_keys(page, "Control+z")
    expect(page.locator(".card")).to_have_count(3)
    press_keys(page, "Control+Shift+z")
    expect(page.locator(".card")).to_have_count(4)


@each_transport
@pytest.mark.parametrize("uses_mouse", [False, True], ids=["keyboard", "mouse"])
def test_three_quick_undos_undo_three_answers(open_run, is_served, uses_mouse):
    run = FakeRun()
    page = open_run(run, is_served)
    press_keys(page, "q 1 1 1 1")
    if uses_mouse:
        page.get_by_role("button", name="Undo").click(click_count=3)
    else:
        press_keys(page, "u u u")
    assert list(get_answers(page, run, is_served)) == ["0.jpg"]
    press_keys(page, "y y")
    assert list(get_answers(page, run, is_served)) == ["0.jpg", "1.jpg", "2.jpg"]


@each_transport
def test_two_tabs_share_answers(open_run, open_url, is_served):
    run = FakeRun()
    first_page = open_run(run, is_served)
    second_page = open_url(first_page.url)
    press_keys(first_page, "q 1")
    expect(second_page.locator(".storage")).to_contain_text("1 ")
    press_keys(second_page, "q 0")
    expect(first_page.locator(".storage")).to_contain_text("2 ")
    assert get_answers(first_page, run, is_served) == {"0.jpg": "n0", "1.jpg": ""}


def test_local_answers_yield_to_newer_answers_of_the_run(open_run):
    run = FakeRun()
    page = open_run(run)
    press_keys(page, "q 1 1 1")
    for path, name in {"0.jpg": "n0", "1.jpg": "changed since", "9.jpg": "from elsewhere"}.items():
        run.answer(path, name)
    page.close()
    page = open_run(run)
    press_keys(page, "q 0")
    open_tab(page, "Images")
    page.get_by_label("Filter").select_option("Your answers")
    expected_names = ["n0", "changed since", "lion", "none of these", "from elsewhere"]
    expect(page.locator(".tile .label bdi")).to_have_text(expected_names)


def test_answers_to_a_replaced_run_can_be_downloaded(open_run):
    press_keys(open_run(FakeRun()), "q 1")
    page = open_run(FakeRun(70, run_id="with more images"))
    expect(page.locator(".label.annotated")).to_have_count(0)
    assert read_csv_rows(download_answers(page, "Download")[0]) == [{"path": "0.jpg", "name": "n0"}]


def test_answers_of_release_0_3_0_are_migrated_once(open_run):
    run = FakeRun(run_id="old")
    run.answer("2.jpg", "newer")
    page = open_run(run)
    legacy_log = [
        {"do": "name", "name": "a", "paths": ["0.jpg", "1.jpg", "2.jpg"], "over": {}},
        {"do": "name", "name": "b", "paths": ["1.jpg"], "over": {"0": "a"}},
    ]
    page.evaluate(
        """log => {
            localStorage.setItem("sncd answers old", log);
            localStorage.setItem(`sncd runs at ${location.pathname}`, '["sncd answers old"]');
        }""",
        json.dumps(legacy_log),
    )
    page.reload()
    assert read_downloaded_answers(page) == {"0.jpg": "a", "1.jpg": "b", "2.jpg": "newer"}
    press_keys(page, "u")
    page.reload()
    assert read_downloaded_answers(page) == {"2.jpg": "newer"}


def test_report_warns_if_storage_is_denied(open_run):
    page = open_run(FakeRun())
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('quota') } }")
    press_keys(page, "q 1")
    expect(page.locator(".storage")).to_contain_text("cannot store answers")
    assert read_downloaded_answers(page) == {"0.jpg": "n0"}


def test_pending_edits_are_stored_after_tab_closes(open_run):
    run = FakeRun()
    may_store = threading.Event()
    stored = threading.Semaphore(0)
    apply_edit = run.apply_edit

    def apply_edit_later(edit):
        may_store.wait(30)
        snapshot = apply_edit(edit)
        stored.release()
        return snapshot

    run.apply_edit = apply_edit_later
    page = open_run(run, is_served=True)
    press_keys(page, "q 1 1 1")
    expect(page.locator(".path")).to_have_text("3.jpg")
    expect(page.locator(".status")).to_be_empty()
    page.close()
    may_store.set()
    assert all(stored.acquire(timeout=30) for _ in range(3))
    assert len(run.answers) == 3


def test_refused_answer_keeps_its_question(open_run):
    def refuse_edit(edit):
        raise InputError("The disk is full.")

    run = FakeRun()
    run.apply_edit = refuse_edit
    page = open_run(run, is_served=True)
    press_keys(page, "q 1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved: The disk is full.")
    expect(page.locator(".path")).to_have_text("0.jpg")
    expect(page.locator(".annotated")).to_have_count(0)


def test_answer_after_server_stopped_is_refused(open_url):
    run = FakeRun()
    with run_server(run.get_snapshot, run.apply_edit, run.load_image) as url:
        page = open_url(url)
    expect(page.get_by_role("alert")).to_contain_text("sncd review has stopped")
    press_keys(page, "q 1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.locator(".path")).to_have_text("0.jpg")
    expect(page.locator(".annotated")).to_have_count(0)


def test_name_rules_agree_with_python(open_run):
    def is_valid(name):
        try:
            check_class_names([name], "the test")
        except InputError:
            return False
        return True

    names = ["grade A-", "Maple_Tree", "a - b", "-5", "t–shirt", "ＮＡ", "...", "-", "`", "a\x01", "x" * 201, "?", "🌱"]
    script = bundle_script("names.js").replace("export ", "")
    function = f"names => {{ {script}; return names.map(name => [normalizeClassName(name), !getNameError(name)]) }}"
    expected = [[normalize_class_name(name), is_valid(name)] for name in names]
    assert open_run(FakeRun()).evaluate(function, names) == expected


def test_back_closes_dialog_then_viewer_then_view(open_run):
    page = open_run(FakeRun())
    press_keys(page, "Home Enter Enter n")
    for selector in ["dialog", ".viewer", ".gallery"]:
        expect(page.locator(selector)).to_be_visible()
        page.evaluate("history.back()")
        expect(page.locator(selector)).to_have_count(0)
    expect(page.locator(".card")).to_have_count(3)


def test_back_skips_entry_of_closed_dialog(open_run):
    page = open_run(FakeRun())
    press_keys(page, "q n Escape")
    page.evaluate("history.back()")
    expect(page.locator(".card")).to_have_count(3)


@pytest.mark.parametrize("query", ["/home/me/photos/plot 2/a.jpg", '"C:\\photos\\plot 2\\a.jpg"', "plot 2/A.JPG"])
def test_search_finds_full_path(open_run, query):
    page = open_run(FakeRun(paths=["a.jpg", "plot 1/a.jpg", "plot 2/a.jpg"]))
    page.get_by_role("searchbox").fill(query)
    assert get_tile_paths(page) == ["plot 2/a.jpg"]


def test_changes_are_listed_and_reverted_by_revision(open_run):
    run = FakeRun(changes=[NameChange(3, "n1", "n0"), NameChange(6, "", "n0")])
    page = open_run(run, is_served=True)
    press_keys(page, "c")
    expect(page.locator(".change")).to_have_text(["n1 → n03.jpg", "no name → n06.jpg"])
    page.get_by_role("button", name="Take these back").click()
    expect(page.locator(".status")).to_contain_text("2 images")
    assert [(edit.action, edit.revision) for edit in run.received_edits] == [(EditAction.REVERT_CHANGES, "r0")]


def test_spot_check_hides_prediction(open_run):
    page = open_run(FakeRun(spot_checks=[SpotCheck(4, "n1"), SpotCheck(9, "n0")]))
    expect(page.locator(".accuracy")).to_contain_text("unverified")
    open_tab(page, "Spot checks")
    press_keys(page, "Enter")
    expect(page.locator("figcaption")).to_have_text("4.jpg")
    expect(page.locator(".option bdi")).to_have_text(["n0", "n1", "n2"])


def test_class_table_counts_images_and_spot_checks(open_run):
    spot_checks = [SpotCheck(0, "n0", "n0"), SpotCheck(3, "n0", "n1"), SpotCheck(6, "n0")]
    page = open_run(FakeRun(spot_checks=spot_checks, accuracy_interval=(0.094, 0.906)))
    expect(page.locator(".accuracy")).to_have_text("9–91%right2 spot checks")
    open_tab(page, "Classes")
    expect(page.locator(".class-table tr").nth(1).locator("td")).to_have_text(["20", "0", "90%", "1 of 2", "Rename…"])


def test_confusion_cell_opens_its_images(open_run):
    page = open_run(FakeRun(12))
    open_tab(page, "Classes")
    page.get_by_role("button", name="n1 → n2: 2").click()
    assert get_tile_paths(page) == ["1.jpg", "4.jpg", "7.jpg", "10.jpg"]


@each_transport
def test_map_selection_is_named(open_run, is_served):
    run = FakeRun(features=create_features())
    page = open_run(run, is_served)
    open_tab(page, "Map")
    expect(page.locator(".hint")).to_contain_text("Draw around")
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    for x, y in [(box["width"] - 2, 2), (box["width"] - 2, box["height"] - 2), (2, box["height"] - 2)]:
        page.mouse.move(box["x"] + x, box["y"] + y)
    page.mouse.up()
    expect(page.locator(".tools small")).to_have_text("60 images")
    page.mouse.click(box["x"] + 2, box["y"] + 2)
    press_keys(page, "Control+a 0")
    answers = get_answers(page, run, is_served)
    assert len(answers) == 12
    assert len({run.paths.index(path) % 3 for path in answers}) == 1


@each_transport
def test_issues_are_filtered_and_answered(open_run, is_served):
    run = FakeRun(issues=ISSUES)
    page = open_run(run, is_served)
    expect(page.locator(".issue .badge")).to_have_text(["Wrong label", "Duplicate", "Outlier"])
    page.get_by_role("button", name="Use n0").click()
    page.get_by_role("button", name="Duplicate 1").click()
    expect(page.locator(".issue img")).to_have_count(2)
    page.get_by_role("button", name="Exclude").click()
    assert get_answers(page, run, is_served) == {"4.jpg": "n0", "0.jpg": ""}


def test_markup_and_formulas_stay_text_within_phone_width(open_run):
    def load_image(index, size):
        if index == 2:
            raise UnreadableImageError("the file is missing")
        return FakeRun().load_image(index, size)

    long_name = "w" * 200
    names = [MARKUP, long_name, ""]
    run = FakeRun(
        paths=[f"{MARKUP}.jpg", '=é, "a".jpg', "c" * 200 + ".jpg"],
        class_names=[MARKUP, "=1+1", long_name],
        cluster_summaries=[ClusterSummary(index, name, 1, 0.5, names[:2]) for index, name in enumerate(names)],
        names=names,
        notes=[MARKUP],
        skipped={MARKUP: MARKUP},
        summary={MARKUP: long_name},
    )
    run.load_image = load_image
    page = open_run(run)
    page.set_viewport_size({"width": 320, "height": 568})
    find_overflow = "all => all.filter(one => one.getBoundingClientRect().right > 320).map(one => one.outerHTML)"
    for keys in ["Home", "Enter", "Space", "n", "Escape Escape ?", "q"]:
        press_keys(page, keys)
        assert MARKUP in page.locator(".app").inner_text()
        assert page.locator("u").count() == 0
        assert page.locator(".app :is(button, h2, h3, td, .label):visible").evaluate_all(find_overflow) == []
    press_keys(page, "1 1")
    rows = read_csv_rows(download_answers(page)[0])
    assert [(row["path"], row["name"]) for row in rows] == [(run.paths[0], MARKUP), ("'" + run.paths[1], "'=1+1")]


@each_transport
@pytest.mark.parametrize(("width", "height"), [(320, 568), (360, 560)])
def test_question_is_usable_on_small_screen(open_run, is_served, width, height):
    page = open_run(FakeRun(60, 12, changes=[NameChange(3, "n1", "n0")] * 120), is_served)
    page.set_viewport_size({"width": width, "height": height})
    page.get_by_label("View").select_option("Questions")
    for locator in [page.locator(".option").first, *page.locator(".other-options button, footer button").all()]:
        expect(locator).to_be_in_viewport(ratio=0.99)
    boxes = [button.bounding_box() for button in page.locator("footer button").all()]
    assert all(left["x"] + left["width"] <= right["x"] for left, right in pairwise(boxes))
    assert page.locator("figure > .thumbnail").bounding_box()["height"] >= 130
    page.locator(".option").first.click()
    expect(page.locator(".path")).to_have_text("1.jpg")


@each_transport
def test_grid_is_virtualized_for_50000_images(open_run, is_served):
    page = open_run(FakeRun(50_000, 20), is_served)
    assert ("has thumbnails of" in page.locator("main").inner_text()) != is_served
    open_tab(page, "Images")
    press_keys(page, "End Enter")
    expect(page.locator(".viewer h2")).to_have_text("50,000 of 50,000")
    assert page.locator(".tile").count() < 100
    press_keys(page, "Escape /")
    page.keyboard.insert_text("43210.JPG")
    expect(page.locator(".tile")).to_have_attribute("title", "43210.jpg")
    if is_served:
        expect(page.locator(".tile img")).to_have_js_property("naturalWidth", 16)


def test_views_have_few_tab_stops(open_run):
    page = open_run(FakeRun(600, 100))
    for keys in ["Home", "Enter", "Space", "Escape q"]:
        press_keys(page, keys)
        assert page.locator(".app *").evaluate_all("all => all.filter(one => one.tabIndex >= 0).length") < 32


def test_read_only_run_offers_no_edits(open_run):
    page = open_run(FakeRun(editable=False))
    for keys in ["q", "Home Enter Space r", "Enter 1 n", "Escape ?"]:
        press_keys(page, keys)
        text = page.locator(".app").inner_text().lower()
        assert [word for word in ["answer", "question", "rename", "undo", "select", "another"] if word in text] == []
