from contextlib import closing, suppress

import psutil
import pytest

from grader.kernel import Kernel

pytestmark = pytest.mark.slow
PRELUDE = "import pathlib, signal, subprocess, sys, time"


def test_kernel_keeps_its_state_after_hangs_and_crashes(tmp_path):
    with closing(Kernel(tmp_path, timeout=3, prelude=PRELUDE)) as kernel:
        assert kernel.run("count = 1") is None
        assert "timeout" in kernel.run("signal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(3600)")
        assert "crashed" in kernel.run("exit()")
        assert "timeout" in kernel.run("count += 1\nwhile True: print('again')")
        kernel.run("pathlib.Path('count').write_text(str(count))")
    assert (tmp_path / "count").read_text() == "2"


def test_close_ends_child_processes(tmp_path):
    with closing(Kernel(tmp_path, timeout=60, prelude=PRELUDE)) as kernel:
        kernel.run("child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])")
        kernel.run("pathlib.Path('pid').write_text(str(child.pid))")
        child = psutil.Process(int((tmp_path / "pid").read_text()))
    with suppress(psutil.TimeoutExpired):
        child.wait(3)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_failing_prelude_is_an_error_and_not_a_zero_mark(tmp_path):
    with (
        closing(Kernel(tmp_path, 60, prelude="import absent_module")) as kernel,
        pytest.raises(RuntimeError, match="absent"),
    ):
        kernel.run("1")
