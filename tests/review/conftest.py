from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from helpers.browser import CHROMIUM_FLAGS, find_chromium
from sncd_nb.review.report import render_report
from sncd_nb.review.server import run_server


@pytest.fixture(scope="module")
def browser():
    chromium = find_chromium()
    if chromium is None:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_url(browser):
    """Opens a URL in a new tab. The test fails if a page throws an error or requests anything else."""
    faults = []
    allowed_prefixes = ["data:", "blob:"]

    def check_request(request):
        if not request.url.startswith(tuple(allowed_prefixes)):
            faults.append(request.url)

    def check_console_message(message):
        if "Content Security" in message.text:
            faults.append(message.text)

    def open_in_new_tab(url):
        allowed_prefixes.append(url)
        page = context.new_page()
        page.goto(url)
        page.wait_for_selector("main section")
        return page

    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", check_console_message)
        context.on("request", check_request)
        yield open_in_new_tab
    assert faults == []


@pytest.fixture
def open_run(open_url, tmp_path):
    """Opens a `Result` or a `FakeRun`, from a server or as report.html."""
    with ExitStack() as servers:

        def open_page(run, is_served=False):
            if is_served:
                return open_url(servers.enter_context(run_server(run.get_snapshot, run.apply_edit, run.load_image)))
            report_file = tmp_path / "report.html"
            report_file.write_text(render_report(run.get_snapshot(), run.load_image), encoding="utf-8")
            return open_url(report_file.as_uri())

        yield open_page
