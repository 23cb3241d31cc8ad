"""Actions on the review page in Playwright."""

import csv
import shutil
from pathlib import Path

from playwright.sync_api import expect

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
expect.set_options(timeout=30_000)


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def type_in_dialog(page, shortcut, text):
    """Open a dialog with its shortcut, type the text, and press Enter."""
    press_keys(page, shortcut)
    page.keyboard.insert_text(text)
    press_keys(page, "Enter")


def open_tab(page, title):
    page.locator("nav").get_by_role("button", name=title).click()


def wait_until_saved(page):
    expect(page.locator(".saving")).to_have_count(0)


def download_answers(page, button_name="Download answers"):
    """Return the downloaded file, under the name that the page gave it, and the command that the page printed."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name, exact=True).click()
    path = Path(download.value.path()).with_name(download.value.suggested_filename)
    download.value.save_as(path)
    command = page.locator(".command").inner_text()
    press_keys(page, "Escape")
    return path, command


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_downloaded_answers(page):
    """Return the last answer for each path in a download, without the withdrawn ones."""
    names = {row["path"]: row["name"] for row in read_csv_rows(download_answers(page)[0])}
    return {path: "" if name == "none of these" else name for path, name in names.items() if name}
