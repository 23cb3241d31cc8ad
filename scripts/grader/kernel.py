"""Runs a student's cells in a Jupyter kernel, and recovers from those that hang or crash.

A cell that exceeds the timeout is interrupted. If it ignores that, or kills the process, a new kernel replays the
earlier cells without it. This isolates accidents but is no sandbox: the code has the permissions of whoever grades.
"""

import os
import subprocess
import time
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from queue import Empty
from typing import Any

STARTUP_TIMEOUT_SECONDS = 300  # for the kernel and its prelude, which do not count against the student
INTERRUPT_TIMEOUT_SECONDS = 5
MAX_ERROR_LENGTH = 300


class _Outcome(Enum):
    FINISHED = auto()
    KERNEL_DIED = auto()
    TIMED_OUT = auto()


class Kernel:
    """A kernel that starts on first use and must be closed.

    Args:
        working_directory: The kernel's current directory.
        timeout: Seconds for each call to `run`.
        prelude: Code that runs first in each new process, without the timeout.

    Attributes:
        last_error: The exception that the last code raised, or an empty string.
    """

    def __init__(self, working_directory: Path, timeout: float, prelude: str = ""):
        self.last_error = ""
        self._working_directory = working_directory
        self._timeout = timeout
        self._prelude = prelude
        self._history: list[str] = []
        self._manager: Any = None
        self._client: Any = None

    def run(self, code: str, replay: bool = True) -> str | None:
        """Execute code.

        Args:
            code: The source of a cell, magics included.
            replay: Whether a restarted kernel executes it again.

        Returns:
            How the code was aborted, as the predicate of a sentence, or None if it ended by itself.
        """
        while self._manager is None:
            self._start()
        message_id = self._client.execute(code, allow_stdin=False, stop_on_error=False)
        outcome = self._wait_for_reply(message_id, self._timeout)
        abort_reason = None
        if outcome is _Outcome.KERNEL_DIED:
            abort_reason = "crashed Python"
        elif outcome is _Outcome.TIMED_OUT:
            abort_reason = f"exceeded the timeout of {self._timeout:g} s"
            self._manager.interrupt_kernel()
            outcome = self._wait_for_reply(message_id, min(self._timeout, INTERRUPT_TIMEOUT_SECONDS))
        if outcome is not _Outcome.FINISHED:
            self.close()
        elif replay:
            self._history.append(code)
        return abort_reason

    def close(self) -> None:
        """Kill the kernel's process and its children."""
        if self._manager is not None:
            self._client.stop_channels()
            self._manager.shutdown_kernel(now=True)
            self._manager = None

    def _start(self) -> None:
        from jupyter_client.kernelspec import KernelSpecManager
        from jupyter_client.manager import KernelManager

        self._manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))  # the current interpreter
        environment = os.environ | {
            "IPYTHONDIR": str(self._working_directory / ".ipython"),
            "SNCD_CACHE": str(self._working_directory / ".cache"),
            "OMP_NUM_THREADS": "1",
            "PIP_NO_INDEX": "1",
        }
        self._manager.start_kernel(
            cwd=self._working_directory, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self._client = self._manager.client()
        self._client.start_channels(iopub=False, stdin=False, hb=False, control=False)  # output is never read
        outcome = self._wait_for_reply(self._client.execute(self._prelude), STARTUP_TIMEOUT_SECONDS)
        if outcome is not _Outcome.FINISHED:
            raise RuntimeError("The Jupyter kernel did not start. Check that `python -m ipykernel` does.")
        if self.last_error:  # otherwise every student would get zero
            raise RuntimeError(f"The Jupyter kernel could not load the checkers: {self.last_error}")
        history = self._history
        self._history = []
        for code in history:
            self.run(code)

    def _wait_for_reply(self, message_id: str, timeout: float) -> _Outcome:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            with suppress(Empty):
                reply = self._client.get_shell_msg(timeout=0.1)
                if reply["parent_header"].get("msg_id") == message_id:
                    content = reply["content"]
                    error = f"{content['ename']}: {content['evalue']}" if "ename" in content else ""
                    self.last_error = error[:MAX_ERROR_LENGTH]
                    has_exited = any(item["source"] == "ask_exit" for item in content.get("payload", []))
                    return _Outcome.KERNEL_DIED if has_exited else _Outcome.FINISHED
            if not self._manager.is_alive():
                return _Outcome.KERNEL_DIED
        return _Outcome.TIMED_OUT
