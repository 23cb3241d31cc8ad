"""Whole rounds in Chromium, on real runs of the synthetic data set."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from helpers.browser import download_answers, open_tab, press_keys, type_in_dialog, wait_until_saved
from helpers.runs import get_predicted_names
from sncd_nb import discover, load
from sncd_nb.cli import main
from sncd_nb.review.bundle import extract_data

pytestmark = pytest.mark.slow
each_transport = pytest.mark.parametrize("is_served", [False, True], ids=["report", "server"])
COMMAND_SCRIPT = """
import sys
import pytest
from helpers.fake_encoders import install_fake_encoders
from sncd_nb.cli import main
install_fake_encoders(pytest.MonkeyPatch())
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def result(synthetic_dataset):
    return discover(**synthetic_dataset.options)


@pytest.fixture
def open_result(result, open_run, open_url):
    def open_page(is_served):
        if is_served:
            return open_run(result, is_served=True)
        return open_url((result.run_directory / "report.html").as_uri())

    return open_page


def run_printed_command(download, command, monkeypatch):
    monkeypatch.chdir(download.parent)
    assert main(shlex.split(command)[1:]) == 0


def store_answers(page, is_served, monkeypatch):
    wait_until_saved(page)
    if not is_served:
        run_printed_command(*download_answers(page), monkeypatch)


def enlarge_image(page, path):
    page.get_by_role("searchbox").fill(path)
    press_keys(page, "Enter Enter")
    expect(page.locator(".path")).to_have_text(path)


@each_transport
def test_typed_names_are_stored_as_typed(result, open_result, is_served, monkeypatch):
    page = open_result(is_served)
    names = ["grade A-", "grade A", "NA", "unsure", "=1+1", "?", "none", "skip", "none of these"]
    expected = {}
    press_keys(page, "q")
    for name in names:
        expected[page.inner_text(".path")] = "" if name == "none of these" else name
        type_in_dialog(page, "n", name)
    store_answers(page, is_served, monkeypatch)
    assert load(result.run_directory).corrections == expected


def test_invalid_name_is_refused_where_it_is_typed(open_result):
    page = open_result(is_served=False)
    type_in_dialog(page, "q n", "...")
    expect(page.locator("dialog .error")).to_contain_text("cannot be a name")
    expect(page.locator(".annotated")).to_have_count(0)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_downloads_of_a_b_a_give_a(result, open_result, monkeypatch, order):
    page = open_result(is_served=False)
    enlarge_image(page, "red/3.png")
    downloads = []
    for name in ["blue", "green", "blue"]:
        type_in_dialog(page, "n", name)
        downloads.append(download_answers(page))
    assert len({path.name for path, _ in downloads}) == 3
    for index in order:
        run_printed_command(*downloads[index], monkeypatch)
    assert load(result.run_directory).corrections == {"red/3.png": "blue"}


def test_undo_after_download_withdraws_answer(result, open_result, monkeypatch):
    page = open_result(is_served=False)
    press_keys(page, "q 1")
    first_download = download_answers(page)
    press_keys(page, "u")
    second_download = download_answers(page)
    run_printed_command(*first_download, monkeypatch)
    assert len(load(result.run_directory).corrections) == 1
    run_printed_command(*second_download, monkeypatch)
    assert load(result.run_directory).corrections == {}


def test_answers_undone_in_the_run_stay_undone_after_reload(result, open_result, monkeypatch):
    page = open_result(is_served=False)
    press_keys(page, "q 1 1")
    store_answers(page, False, monkeypatch)
    load(result.run_directory).undo().save()
    page.reload()
    open_tab(page, "Images")
    page.get_by_label("Filter").select_option("Your answers")
    expect(page.locator(".tools small")).to_have_text("0 images")


def test_copy_of_a_run_has_only_its_own_answers(result, open_result, open_url, tmp_path, monkeypatch):
    press_keys(open_result(is_served=False), "q 1 1")
    copy_directory = shutil.copytree(result.run_directory, tmp_path / "Zoë's copy")
    page = open_url((copy_directory / "report.html").as_uri())
    enlarge_image(page, "red/3.png")
    type_in_dialog(page, "n", "ruby")
    store_answers(page, False, monkeypatch)
    assert load(copy_directory).corrections == {"red/3.png": "ruby"}
    assert load(result.run_directory).corrections == {}


@each_transport
@pytest.mark.parametrize("new_name", ["crimson", "Red"])
def test_rename_changes_exactly_one_class(result, open_result, is_served, new_name, monkeypatch):
    expected = {path: new_name if name == "red" else name for path, name in get_predicted_names(result).items()}
    page = open_result(is_served)
    open_tab(page, "Classes")
    page.get_by_role("button", name="Rename red").click()
    type_in_dialog(page, "", new_name)
    expect(page.locator(".status")).to_have_text(f"Renamed red to {new_name}.")
    store_answers(page, is_served, monkeypatch)
    assert get_predicted_names(load(result.run_directory)) == expected


def test_side_effects_are_listed_and_taken_back(synthetic_dataset, open_run):
    result = discover(**synthetic_dataset.options | {"names": "green,blue"})
    expected = get_predicted_names(result) | {"red/3.png": "ruby"}
    page = open_run(result, is_served=True)
    enlarge_image(page, "red/3.png")
    type_in_dialog(page, "n", "ruby")
    wait_until_saved(page)
    press_keys(page, "c")
    assert len(result.changes) > 0
    expect(page.locator(".change small")).to_have_text(list(result.changes["path"]))
    press_keys(page, "Escape t")
    expect(page.locator(".status")).to_contain_text("Restored")
    assert get_predicted_names(load(result.run_directory)) == expected


def test_spot_checks_replace_estimate_with_interval(result, open_result):
    page = open_result(is_served=True)
    expect(page.locator(".accuracy")).to_contain_text("unverified")
    open_tab(page, "Spot checks")
    press_keys(page, "Enter")
    for _ in range(10):
        class_name = page.inner_text(".path").split("/")[0]
        type_in_dialog(page, "n", class_name)
    expect(page.locator(".accuracy")).to_contain_text("10 spot checks")
    low, high = load(result.run_directory).accuracy_interval
    assert high == 1
    expect(page.locator(".accuracy b")).to_have_text(f"{int(100 * low)}–100%")


def test_sigterm_brings_report_up_to_date(result, open_url):
    command = [sys.executable, "-c", COMMAND_SCRIPT, "review", result.run_directory, "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            page = open_url(process.stdout.readline().split()[-1])
            press_keys(page, "q 1")
            expect(page.locator(".storage")).to_have_text("1 answer saved")
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    report = (result.run_directory / "report.html").read_text(encoding="utf-8")
    assert sum(extract_data(report)["snapshot"]["annotated"]) == 1


@each_transport
def test_undone_name_is_no_longer_offered(open_result, is_served):
    page = open_result(is_served)
    press_keys(page, "q")
    type_in_dialog(page, "n", "mistyped")
    option = page.locator(".option", has_text="mistyped")
    expect(option).to_have_count(1)
    wait_until_saved(page)
    press_keys(page, "u")
    expect(option).to_have_count(0)
