"""Interruptions, full disks, concurrent processes and repeated commands."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import time
from pathlib import Path

import pytest
import torch

from helpers.runs import build_discover_arguments, is_all_correct, snapshot_directory
from helpers.samples import save_image
from helpers.synthetic import TINY_SETTINGS, create_swatch
from sncd_nb import InputError, OutOfTime, discover, load
from sncd_nb.base.files import lock_directory
from sncd_nb.cli import main
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.runs.manifest import FORMAT_VERSION

# A forked process has PyTorch imported already, so a kill interrupts the work and not the start-up.
requires_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods() or torch.cuda.is_available(), reason="needs fork and no GPU"
)


def start_command(arguments):
    process = multiprocessing.get_context("fork").Process(target=lambda: os._exit(main(arguments)))
    process.start()
    return process


def read_outputs(run_directory):
    return [Path(run_directory, name).read_bytes() for name in ("model.safetensors", "predictions.csv", "run.json")]


@pytest.fixture
def single_thread(set_thread_count):
    """OpenMP's threads do not survive a fork."""
    set_thread_count(1)


@requires_fork
@pytest.mark.slow
def test_killed_run_resumes_to_same_outputs(synthetic_dataset, single_thread):
    def build_arguments(run_directory):
        options = synthetic_dataset.options | synthetic_dataset.paper_options
        return build_discover_arguments(**options | {"out": run_directory})

    assert main(build_arguments("warm-up")) == 0
    start_time = time.monotonic()
    start_command(build_arguments("uninterrupted")).join()
    duration = time.monotonic() - start_time
    generator = random.Random(0)
    interrupted_count = 0
    for trial in range(20):
        process = start_command(build_arguments(f"run{trial}"))
        time.sleep(duration * generator.random() ** 2)  # training comes first, and the outputs after it
        process.kill()
        process.join()
        interrupted_count += not Path(f"run{trial}/run.json").exists()
        assert main(build_arguments(f"run{trial}")) == 0
        assert read_outputs(f"run{trial}") == read_outputs("uninterrupted")
    assert interrupted_count


@pytest.mark.parametrize("rename_count", range(5))
def test_run_interrupted_while_publishing_resumes_to_same_outputs(synthetic_dataset, monkeypatch, rename_count):
    discover(**synthetic_dataset.options | {"out": "uninterrupted"})
    arguments = build_discover_arguments(**synthetic_dataset.options)
    original_replace = Path.replace
    allowed_renames = iter(range(rename_count))

    def replace_or_interrupt(source, target):
        if Path(target).parent == synthetic_dataset.run_directory and next(allowed_renames, None) is None:
            raise KeyboardInterrupt
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_interrupt)
        assert main(arguments) == 130
    with pytest.raises(InputError, match="is not finished"):
        load("run")
    assert main(arguments) == 0
    assert read_outputs("run") == read_outputs("uninterrupted")


def test_run_stopped_at_time_limit_resumes_to_same_outputs(run_discover, synthetic_dataset):
    with pytest.raises(OutOfTime, match="Run the same command"):
        run_discover(**synthetic_dataset.paper_options, max_minutes=0)
    run_discover(**synthetic_dataset.paper_options)
    run_discover(**synthetic_dataset.paper_options, out="uninterrupted")
    assert read_outputs("run") == read_outputs("uninterrupted")


def test_unfinished_run_refuses_other_inputs(run_discover, synthetic_dataset):
    with pytest.raises(OutOfTime):
        run_discover(**synthetic_dataset.paper_options, max_minutes=0)
    with pytest.raises(InputError, match="unfinished run with other inputs: recipe.alpha was 0.1 and is now 0.5; seed"):
        run_discover(**synthetic_dataset.paper_options | {"settings": TINY_SETTINGS | {"alpha": 0.5}}, seed=1)
    save_image("new/extra.png")
    with pytest.raises(InputError, match="unlabeled.images was 36 and is now 37"):
        run_discover(**synthetic_dataset.paper_options)


def test_finished_run_refuses_other_inputs_and_stays_unchanged(run_discover):
    predictions = run_discover().rows
    before = snapshot_directory("run")
    assert run_discover().rows == predictions
    with pytest.raises(InputError, match=r"finished run with other inputs: names gained \['pink'\]"):
        run_discover(names="red,green,blue,pink")
    save_image("new/red/0.png", create_swatch("red", 99))
    with pytest.raises(InputError, match="the unlabeled images have changed"):
        run_discover()
    assert snapshot_directory("run") == before


def test_overwrite_replaces_outputs_and_keeps_user_files(run_discover):
    run_discover(truth="new")
    Path("run/notes.txt").write_text("mine")
    assert run_discover(seed=1, overwrite=True).manifest.seed == 1
    assert Path("run/notes.txt").read_text() == "mine"
    assert not Path("run/metrics.json").exists()


@pytest.mark.parametrize("write_count", [0, 2, 6])
def test_full_disk_keeps_earlier_run(synthetic_dataset, monkeypatch, write_count):
    discover(**synthetic_dataset.options)
    before = snapshot_directory("run")
    options = synthetic_dataset.options | synthetic_dataset.paper_options | {"overwrite": True}
    original_write = Path.write_bytes
    allowed_writes = iter(range(write_count))

    def write_or_fail(path, content):
        if next(allowed_writes, None) is None:
            original_write(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return original_write(path, content)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left on device"):
        patch.setattr(Path, "write_bytes", write_or_fail)
        discover(**options)
    assert {path: state for path, state in snapshot_directory("run").items() if path.parent.name == "run"} == before
    discover(**options)
    discover(**options | {"out": "uninterrupted"})
    assert read_outputs("run") == read_outputs("uninterrupted")


@pytest.mark.parametrize("open_file", ["predictions.csv", "groups.csv"])
def test_table_held_open_by_windows_keeps_earlier_run(synthetic_dataset, monkeypatch, open_file):
    def read_files():
        return {path.name: path.read_bytes() for path in Path("run").glob("[!.]*")}

    discover(**synthetic_dataset.options)
    before = read_files()
    original_replace = Path.replace

    def replace_or_deny(source, target):
        if Path(target) == synthetic_dataset.run_directory / open_file:
            raise PermissionError(errno.EACCES, "Access is denied")
        return original_replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=f"{open_file}.*close it"):
        patch.setattr(Path, "replace", replace_or_deny)
        discover(**synthetic_dataset.options, seed=1, overwrite=True)
    assert read_files() == before
    assert discover(**synthetic_dataset.options, seed=1, overwrite=True).manifest.seed == 1


def test_run_continues_without_writable_cache(synthetic_dataset, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("SNCD_CACHE", "file/cache")
    with pytest.warns(UserWarning, match="without the cache"):
        assert is_all_correct(discover(**synthetic_dataset.options))


def test_interrupted_extraction_resumes_without_repeating_images(synthetic_dataset, monkeypatch):
    calls = synthetic_dataset.encoder_calls
    encode_batch = TimmImageEncoder.encode_image_batch

    def encode_first_batch_only(encoder, images):
        if calls["image_encoder"]:
            raise KeyboardInterrupt
        return encode_batch(encoder, images)

    with monkeypatch.context() as patch:
        patch.setattr(TimmImageEncoder, "encode_image_batch", encode_first_batch_only)
        assert main(build_discover_arguments(**synthetic_dataset.options)) == 130
    assert 0 < calls["image_encoder"] < 36 + 20
    assert is_all_correct(discover(**synthetic_dataset.options))
    assert calls["image_encoder"] == 36 + 20


def test_locked_run_directory_is_refused(run_discover):
    with lock_directory("run"), pytest.raises(InputError, match="Another process is using"):
        run_discover()


@requires_fork
def test_concurrent_processes_share_cache(synthetic_dataset, single_thread):
    processes = [start_command(build_discover_arguments(**synthetic_dataset.options | {"out": out})) for out in "abc"]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    discover(**synthetic_dataset.options)
    assert not synthetic_dataset.encoder_calls
    assert read_outputs("a") == read_outputs("b") == read_outputs("c") == read_outputs("run")


def test_moved_run_reopens_with_moved_images(run_discover, synthetic_dataset, tmp_path):
    original = run_discover(**synthetic_dataset.paper_options)
    shutil.move("run", "moved run")
    shutil.move("new", "moved images")
    moved = run_discover(**synthetic_dataset.paper_options, out="moved run", unlabeled="moved images")
    assert moved.rows == original.rows
    assert all(str(tmp_path).encode() not in content for content, _ in snapshot_directory("moved run").values())


def test_load_refuses_truncated_model(synthetic_dataset):
    discover(**synthetic_dataset.options)
    Path("run/model.safetensors").write_bytes(Path("run/model.safetensors").read_bytes()[:100])
    with pytest.raises(InputError, match="model.safetensors is missing or damaged"):
        load("run")


def test_load_refuses_newer_format(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"sncd_format": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade sncd_nb"):
        load(tmp_path)


def test_repeated_command_adds_metrics(run_discover):
    run_discover()
    run_discover(truth="new")
    assert json.loads(Path("run/metrics.json").read_text())["naming"] == 1


def test_repeated_command_names_missing_output(run_discover):
    run_discover()
    Path("run/report.html").unlink()
    with pytest.raises(InputError, match="has lost its report.html. Give --overwrite"):
        run_discover()
