"""`sncd review`: serves the page on the loopback interface, and stores each edit at once."""

import asyncio
import json
import secrets
import signal
import socket
import threading
import time
import webbrowser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, Finish, RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from ..base.errors import InputError
from .bundle import render_document
from .session import RequestType, ReviewSession
from .snapshot import EditHandler, ImageLoader, SnapshotGetter

_MAX_MESSAGE_BYTES = 2**28  # An edit may list every path.
_REFRESH_MESSAGE = ""
_STOP_SIGNALS = [member for member in signal.Signals if member.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _AuthorizedHandler(RequestHandler):
    """Refuses a request that lacks the token or comes from another origin, and answers the others with 404."""

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("Cross-Origin-Resource-Policy", "same-origin")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("X-Frame-Options", "DENY")

    def prepare(self) -> None:
        request = self.request
        prefix = f"/{self.settings['token']}/"
        is_local = request.host_name in ("127.0.0.1", "localhost")
        is_same_origin = request.headers.get("Origin") in (None, f"http://{request.host}")
        has_token = secrets.compare_digest(request.path[: len(prefix)].encode(), prefix.encode())
        if not (is_local and is_same_origin and has_token):
            self.set_status(403)
            raise Finish("Open the whole URL that <code>sncd review</code> printed.")

    async def get(self, *args: Any) -> None:
        self.set_status(404)


class _PageHandler(_AuthorizedHandler):
    async def get(self, *args: Any) -> None:
        self.write(render_document("server-entry.js"))


class _ThumbnailHandler(_AuthorizedHandler):
    async def get(self, *args: Any) -> None:
        paths_hash, sample_index, size = args
        session: ReviewSession = self.settings["session"]
        jpeg = await asyncio.to_thread(session.get_thumbnail, paths_hash, int(sample_index), int(size))
        if not jpeg:
            self.set_status(404)
            return
        self.set_header("Content-Type", "image/jpeg")
        self.set_header("Cache-Control", "private, max-age=3600")
        self.write(jpeg)


class _SocketHandler(WebSocketHandler, _AuthorizedHandler):
    def open(self, *args: str, **kwargs: str) -> None:
        self.settings["connections"].add(self)

    def on_close(self) -> None:
        self.settings["connections"].discard(self)

    def on_message(self, message: str | bytes) -> None:
        if self.settings["stop_event"].is_set():
            return
        future = self.settings["executor"].submit(self.settings["session"].handle_request, message)
        asyncio.wrap_future(future).add_done_callback(lambda done: self.send_text(done.result()))
        if json.loads(message)["type"] == RequestType.EDIT:
            # The other tabs now request a snapshot, which is queued behind this edit.
            for connection in self.settings["connections"] - {self}:
                connection.send_text(_REFRESH_MESSAGE)

    def send_text(self, text: str) -> None:
        """Send a message, unless the tab has been closed."""
        with suppress(WebSocketClosedError):
            # Retrieving the exception keeps asyncio from logging it.
            self.write_message(text).add_done_callback(lambda sent: sent.cancelled() or sent.exception())


async def _listen(application: Application, sockets: list[socket.socket]) -> None:
    server = HTTPServer(application)
    server.add_sockets(sockets)
    await asyncio.to_thread(application.settings["stop_event"].wait)
    server.stop()
    await asyncio.to_thread(application.settings["executor"].shutdown)
    for connection in list(application.settings["connections"]):
        connection.close()
    await server.close_all_connections()


@contextmanager
def run_server(
    get_snapshot: SnapshotGetter, apply_edit: EditHandler, load_image: ImageLoader | None, port: int = 0
) -> Iterator[str]:
    """Serve the page from a background thread. On exit, wait until every accepted edit is stored.

    Args:
        get_snapshot: Returns the current state of the run.
        apply_edit: Stores an edit.
        load_image: Source of the images, or None if they are unavailable.
        port: TCP port on 127.0.0.1; 0 selects a free one.

    Yields:
        The page's URL, which contains a random token.
    """
    token = secrets.token_urlsafe(16)
    stop_event = threading.Event()
    application = Application(
        [
            (r"/[^/]+/", _PageHandler),
            (r"/[^/]+/socket", _SocketHandler),
            (r"/[^/]+/(\w+)/(\d{1,9})/(\d{1,9})\.jpg", _ThumbnailHandler),
        ],
        default_handler_class=_AuthorizedHandler,
        log_function=lambda handler: None,
        websocket_max_message_size=_MAX_MESSAGE_BYTES,
        session=ReviewSession(get_snapshot, apply_edit, load_image),
        token=token,
        executor=ThreadPoolExecutor(max_workers=1),
        stop_event=stop_event,
        connections=set(),
    )
    try:
        sockets = bind_sockets(port, "127.0.0.1")
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another port.") from None
    thread = threading.Thread(target=lambda: asyncio.run(_listen(application, sockets)))
    thread.start()
    try:
        yield f"http://127.0.0.1:{sockets[0].getsockname()[1]}/{token}/"
    finally:
        stop_event.set()
        thread.join()


@contextmanager
def _record_stop_signals() -> Iterator[list[int]]:
    """Append each stop signal to the yielded list, in place of its handler. One that `nohup` ignores stays so."""
    received: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in _STOP_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def serve(
    get_snapshot: SnapshotGetter,
    apply_edit: EditHandler,
    load_image: ImageLoader | None,
    port: int = 0,
    open_browser: bool = True,
) -> None:
    """Print the page's URL and serve it. Return on Ctrl-C, SIGTERM or SIGHUP. Call it from the main thread.

    Args:
        get_snapshot: Returns the current state of the run.
        apply_edit: Stores an edit.
        load_image: Source of the images, or None if they are unavailable.
        port: TCP port on 127.0.0.1; 0 selects a free one.
        open_browser: Whether to open the URL in the default browser.
    """
    with _record_stop_signals() as received_signals, run_server(get_snapshot, apply_edit, load_image, port) as url:
        print(f"Review at {url}\nPress Ctrl-C to stop.", flush=True)
        if open_browser:
            webbrowser.open(url)
        while not received_signals:
            time.sleep(0.1)
