import json
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from helpers.browser import press_keys
from helpers.fake_review_run import FakeRun

pytest.importorskip("anywidget")

CELL = """
from helpers.fake_review_run import FakeRun
from sncd_nb.review.widget import create_widget
run = FakeRun()
create_widget(run.get_snapshot, run.apply_edit, run.load_image)
"""


def test_widget_responds_and_keeps_run_out_of_its_state():
    from sncd_nb.review.widget import create_widget

    run = FakeRun()
    widget = create_widget(run.get_snapshot, run.apply_edit, run.load_image)
    messages = []
    widget.send = messages.append
    request = {"id": 7, "type": "edit", "edit": {"action": "name", "paths": ["1.jpg"], "name": "x"}}
    widget._handle_custom_msg({"request": json.dumps(request)}, [])
    response = json.loads(messages[0]["response"])
    assert (response["id"], response["snapshot"]["names"][1], response["paths"]) == (7, "x", run.paths)
    assert "59.jpg" not in str(widget.get_state())


def wait_until_listening(port):
    for _ in range(600):
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"Nothing listens on port {port}.")


@pytest.fixture
def notebook_url(tmp_path):
    """The URL of a notebook with one cell, in a private JupyterLab."""
    pytest.importorskip("jupyterlab")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel), tmp_path / "a.ipynb"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    token = secrets.token_hex()
    options = [
        *["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"],
        *["--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly", "--LabApp.news_url=None"],
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {"JUPYTER_TOKEN": token, "PYTHONPATH": str(Path(__file__).parent.parent)}
    for name in ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]:
        environment[name] = str(tmp_path / name)
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment) as process:
        try:
            wait_until_listening(port)
            yield f"http://127.0.0.1:{port}/lab/tree/a.ipynb?token={token}"
        finally:
            process.terminate()


@pytest.mark.slow
def test_widget_refuses_answers_after_kernel_restart(browser, notebook_url):
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.goto(notebook_url)
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"{session}?.session?.kernel?.status === 'idle'", timeout=90_000)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
    page.get_by_role("button", name="Answer questions").click()
    expect(page.locator(".image-panel figure img").first).to_have_js_property("naturalWidth", 16)
    press_keys(page, "1 1")
    expect(page.locator(".storage")).to_have_text("2 answers saved")
    page.evaluate(f"{session}.restartKernel()")
    page.locator(".image-panel .option").first.click()
    expect(page.locator(".alert")).to_contain_text("Not saved")
    expect(page.locator(".path")).to_have_text("2.jpg")
    expect(page.locator(".storage")).to_have_text("2 answers saved")
