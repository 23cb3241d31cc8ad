"""Random sequences of actions through every interface, against a model that is a list of transactions."""

import json
import random
import shutil
import warnings
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from helpers.annotations import create_edit_id, edit_names, kill_after_writes, write_answers, write_download
from sncd_nb import discover, load
from sncd_nb.cli import main
from sncd_nb.io.predictions import read_predictions
from sncd_nb.review.session import ReviewSession

LISTED_NAMES = ["blue", "green", "red"]
NEW_NAMES = ["grade A", "grade A-", "NA", "unsure", "=1+1", 'a "b", c', "Größe"]
STEP_COUNT = 25


@dataclass(frozen=True)
class Operation:
    """An answer for `path`, or a rename of `old_name`."""

    time: int
    name: str
    path: str = ""
    old_name: str = ""


@dataclass
class ReferenceModel:
    transactions: list = field(default_factory=list)
    undone: list = field(default_factory=list)

    def commit(self, operations):
        if operations:
            self.transactions.append(operations)
            self.undone.clear()

    def list_operations(self):
        return [operation for transaction in self.transactions for operation in transaction]

    def get_answers(self):
        answers = {}
        for operation in self.list_operations():
            if operation.path:
                answers[operation.path] = operation.name
            else:
                answers = {
                    path: operation.name if name == operation.old_name else name for path, name in answers.items()
                }
        return answers

    def get_listed_names(self):
        names = LISTED_NAMES
        for operation in self.list_operations():
            names = [operation.name if name == operation.old_name else name for name in names]
        return names

    def copy(self):
        return ReferenceModel(list(self.transactions), list(self.undone))


class Simulation:
    """Each action changes the reference model, and returns a function that does the same to the run."""

    def __init__(self, seed, paths, clock):
        self.random = random.Random(seed)
        self.paths = paths[::4]
        self.clock = clock
        self.model = ReferenceModel()
        self.downloads = []
        self.reopen()

    def reopen(self):
        self.result = load("run")
        page_result = load("run")
        self.session = ReviewSession(page_result.get_snapshot, page_result.apply_edit, None)

    def send_edit(self, **edit):
        response = json.loads(self.session.handle_request(json.dumps({"id": 1, "type": "edit", "edit": edit})))
        assert "error" not in response

    def choose_interface(self, call_python, arguments, **edit):
        return self.random.choice(
            [call_python, lambda: main(["answer", "run", *arguments]), lambda: self.send_edit(**edit)]
        )

    def choose_name(self):
        return self.random.choice([*self.model.get_listed_names(), *NEW_NAMES, ""])

    def answer(self):
        paths = self.random.sample(self.paths, self.random.randint(1, 3))
        name = self.choose_name()
        self.model.commit([Operation(next(self.clock), name, path) for path in paths])
        answers = dict.fromkeys(paths, name)
        return self.random.choice(
            [lambda: self.result.answer(answers), lambda: self.send_edit(action="name", paths=paths, name=name)]
        )

    def import_file(self):
        time = next(self.clock)
        path = self.random.choice(self.paths)
        self.model.commit([Operation(time, f"kind {time}", path)])
        file_name = write_answers(self.random.choice(["a.csv", "b.csv"]), {path: f"kind {time}"})
        return self.random.choice([lambda: self.result.answer(file_name), lambda: main(["answer", "run", file_name])])

    def import_copy(self):
        """An edited copy of predictions.csv, which may be older than the log after a kill."""
        time = next(self.clock)
        path = self.random.choice(self.paths)
        self.model.commit([Operation(time, f"kind {time}", path)])
        file_name = edit_names(shutil.copy("run/predictions.csv", f"copy {time}.csv"), {path: f"kind {time}"})
        return lambda: main(["answer", "run", file_name])

    def rename(self):
        time = next(self.clock)
        old_name = self.random.choice(
            sorted({*self.model.get_listed_names(), *self.model.get_answers().values()} - {""})
        )
        name = self.random.choice([f"class {time}", self.random.choice(self.model.get_listed_names())])
        self.model.commit([Operation(time, name, old_name=old_name)])

        def rename_in_python():
            self.result.rename(old_name, name)

        arguments = ["--rename", old_name, name]
        return self.choose_interface(rename_in_python, arguments, action="rename_class", old_name=old_name, name=name)

    def undo(self):
        if self.model.transactions:
            self.model.undone.append(self.model.transactions.pop())
        return self.choose_interface(lambda: self.result.undo(), ["--undo"], action="undo")

    def redo(self):
        if self.model.undone:
            self.model.transactions.append(self.model.undone.pop())
        return self.choose_interface(lambda: self.result.redo(), ["--redo"], action="redo")

    def download(self):
        operation = Operation(next(self.clock), self.choose_name(), self.random.choice(self.paths))
        row = (operation.path, operation.name or "none of these", load("run").revision, create_edit_id(operation.time))
        file_name = write_download(f"corrections ({operation.time}).csv", [row])
        self.downloads.append((file_name, operation, self.model.list_operations()))
        return lambda: None

    def import_download(self):
        if not self.downloads:
            return lambda: None
        file_name, operation, shown = self.downloads.pop(self.random.randrange(len(self.downloads)))
        unseen = [other for other in self.model.list_operations() if other not in shown]
        name = operation.name
        for other in unseen:
            if name and name == other.old_name:
                name = other.name
        if not any(other.path == operation.path and other.time > operation.time for other in unseen):
            self.model.commit([Operation(operation.time, name, operation.path)])
        return self.random.choice([lambda: self.result.answer(file_name), lambda: main(["answer", "run", file_name])])

    def step(self):
        actions = [self.answer, self.answer, self.import_file, self.import_copy, self.rename, self.undo, self.undo]
        actions += [self.redo, self.download, self.import_download]
        model_before = self.model.copy()
        perform = self.random.choice(actions)()
        log_before = read_log()
        if self.random.random() < 0.25:
            with kill_after_writes(self.random.randrange(5)):
                perform()
            if read_log() == log_before:
                self.model = model_before
            self.reopen()
        else:
            perform()
        assert read_log()[: len(log_before)] == log_before


def read_log():
    path = Path("run/answers.json")
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else []


def check_random_sequence(dataset, monkeypatch, seed):
    clock = count(1000)
    monkeypatch.setattr("sncd_nb.runs.annotations.log.time", SimpleNamespace(time_ns=lambda: next(clock) * 10**6))
    simulation = Simulation(seed, [row.path for row in discover(**dataset.options).rows], clock)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(STEP_COUNT):
            simulation.step()
            stored = load("run")
            assert stored.corrections == simulation.model.get_answers()
            assert stored.state.log.can_redo == bool(simulation.model.undone)
            assert list(simulation.result.get_snapshot().names) == [row.name for row in stored.rows]
    simulation.result.save()
    assert read_predictions("run/predictions.csv") == load("run").rows


@pytest.mark.parametrize("seed", range(2))
def test_random_sequence_matches_reference_model(synthetic_dataset, monkeypatch, seed):
    check_random_sequence(synthetic_dataset, monkeypatch, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 32))
def test_more_random_sequences_match_reference_model(synthetic_dataset, monkeypatch, seed):
    check_random_sequence(synthetic_dataset, monkeypatch, seed)
