import asyncio
import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from helpers.fake_review_run import FakeRun
from sncd_nb.base.errors import InputError
from sncd_nb.review.serialization import serialize_snapshot
from sncd_nb.review.server import run_server

EDIT_REQUEST = {"id": 1, "type": "edit", "edit": {"action": "name", "paths": ["1.jpg"], "name": "x"}}


@pytest.fixture
def run():
    return FakeRun()


@pytest.fixture
def url(run):
    with run_server(run.get_snapshot, run.apply_edit, run.load_image) as text:
        yield urlsplit(text)


def get_status(url, path, **headers):
    connection = HTTPConnection(url.netloc)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().status


async def send_edit(url, origin, path):
    socket = await websocket_connect(HTTPRequest(f"ws://{url.netloc}{path}socket", headers={"Origin": origin}))
    await socket.write_message(json.dumps(EDIT_REQUEST))
    await socket.read_message()
    socket.close()


def test_page_is_served_on_loopback(url):
    assert url.hostname == "127.0.0.1"
    assert get_status(url, url.path) == 200
    assert get_status(url, url.path, Host="localhost:1234") == 200


def test_request_without_token_or_from_other_origin_is_refused(url):
    assert get_status(url, "/") == 403
    assert get_status(url, "/guess/") == 403
    assert get_status(url, url.path, Host="other.example") == 403
    assert get_status(url, url.path, Origin="http://other.example") == 403


def test_only_images_of_the_run_are_served(run, url):
    prefix = url.path + serialize_snapshot(run.get_snapshot(), has_images=True)["pathsHash"]
    assert get_status(url, f"{prefix}/59/100.jpg") == 200
    for suffix in ["/60/100.jpg", "/-1/100.jpg", "/0/99999.jpg", "/0/0.jpg", "0/0/100.jpg", "/../run.json"]:
        assert get_status(url, prefix + suffix) == 404


def test_socket_accepts_edits_from_its_own_page_only(run, url):
    own_origin = f"http://{url.netloc}"
    for origin, path in [("http://other.example", url.path), ("null", url.path), (own_origin, "/guess/")]:
        with pytest.raises(HTTPClientError, match="403"):
            asyncio.run(send_edit(url, origin, path))
    assert run.answers == {}
    asyncio.run(send_edit(url, own_origin, url.path))
    assert run.answers == {"1.jpg": "x"}


def test_port_in_use_is_an_input_error(run, url):
    with pytest.raises(InputError, match="another port"), run_server(run.get_snapshot, run.apply_edit, None, url.port):
        pass
