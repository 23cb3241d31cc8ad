"""Downloads through the real hub client, from a mock hub on the loopback interface."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, file_download

from sncd_nb.base.errors import InputError
from sncd_nb.encoders.hub import PINNED_REVISIONS, access_model_files
from sncd_nb.encoders.pretrained import PretrainedModel
from sncd_nb.encoders.text_encoder import MPNET, TextEncoder

COMMIT = "c" * 40
METADATA = {"config.json": b"{}", "tokenizer.json": b"{ }"}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        path = unquote(urlsplit(self.path).path)
        hub.requested_paths.append(path)
        status, error_code = next((error for part, error in hub.errors.items() if part in path), (200, ""))
        if "/resolve/" in path:
            body = hub.files[path.split("/", 5)[5]]
        elif "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in hub.files.items()
            ]
            body = json.dumps(entries).encode()
        else:
            siblings = [{"rfilename": name} for name in hub.files]
            body = json.dumps({"id": "owner/model", "sha": COMMIT, "siblings": siblings}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", error_code)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """`files` is the repository; `errors` maps part of a request path to a status and an error code."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.hub = SimpleNamespace(files=METADATA | {"model.safetensors": b"weights"}, errors={}, requested_paths=[])
        endpoint = f"http://127.0.0.1:{server.server_port}"
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", url_template, raising=False)  # before 1.0
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client's backoff
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.hub
        server.shutdown()


def download_file_names():
    directory = TextEncoder("owner/model").directory
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_huge_timeout_is_capped_to_what_a_selector_accepts(hub, monkeypatch, variable):
    monkeypatch.setattr(constants, variable, 1_500_000_000)
    assert "model.safetensors" in download_file_names()
    assert getattr(constants, variable) * 1000 < 2**31


def test_short_timeout_is_kept(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 30)
    download_file_names()
    assert constants.HF_HUB_ETAG_TIMEOUT == 30


def test_only_one_checkpoint_format_is_downloaded(hub):
    hub.files |= {"pytorch_model.bin": b"bin", "tf_model.h5": b"h5", "onnx/config.json": b"[]"}
    assert download_file_names() == {*METADATA, "model.safetensors"}


@pytest.mark.parametrize("checkpoint_name", ["model.safetensors", "pytorch_model.bin"])
def test_all_shards_are_downloaded(hub, checkpoint_name):
    shards = {checkpoint_name.replace(".", f"-0000{index}-of-00002."): bytes([index]) for index in (1, 2)}
    index = json.dumps({"weight_map": dict(zip("ab", shards))}).encode()
    hub.files = METADATA | shards | {f"{checkpoint_name}.index.json": index}
    assert download_file_names() == hub.files.keys()


def test_revision_is_the_downloaded_commit(hub):
    assert PretrainedModel("owner/model").revision == COMMIT


def test_cached_model_sends_no_request(hub):
    download_file_names()
    hub.requested_paths.clear()
    download_file_names()
    assert hub.requested_paths == []


def test_interrupted_download_is_completed(hub):
    hub.errors = {"model.safetensors": (500, "")}
    with pytest.raises(InputError):
        download_file_names()
    hub.errors = {}
    assert download_file_names() == hub.files.keys()


@pytest.mark.parametrize(
    "path_part, status, error_code, expected_message",
    [
        ("/resolve/", 403, "GatedRepo", "it is gated.*hf auth login"),
        ("/api/", 404, "RepoNotFound", "no such directory or hub repository"),
        ("/api/", 404, "RevisionNotFound", "requested revision"),
        ("/api/", 429, "", r"rate-limiting requests \(HTTP 429\)"),
        ("/resolve/", 429, "", r"rate-limiting requests \(HTTP 429\)"),
        ("/resolve/", 503, "", "HTTP 503"),
    ],
)
def test_http_error_names_its_cause(hub, path_part, status, error_code, expected_message):
    hub.errors = {path_part: (status, error_code)}
    with pytest.raises(InputError, match=expected_message) as error:
        download_file_names()
    assert "connect" not in str(error.value)
    assert error.value.__cause__ is not None


def test_offline_error_gives_download_command_with_pinned_revision(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"unreachable.*hf download {MPNET} --revision {PINNED_REVISIONS[MPNET]}"):
        TextEncoder(MPNET).encode_class_names(["lynx"])


def test_corrupt_cached_weights_name_directory_to_delete(hub):
    hub.files["config.json"] = b'{"model_type": "bert"}'
    with pytest.raises(InputError, match="weights are corrupt.*Delete .*models--owner--model"):
        TextEncoder("owner/model").encode_class_names(["lynx"])


def test_other_error_is_not_attributed_to_network():
    with (
        pytest.raises(InputError, match="owner/model: OSError: No space left on device.$"),
        access_model_files("owner/model"),
    ):
        raise OSError("No space left on device")
