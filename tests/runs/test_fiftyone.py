"""Runs the FiftyOne round trip of docs/export.md."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from sncd_nb import discover, load
from sncd_nb.cli import main

DOCUMENT = Path(__file__).parents[2] / "docs" / "export.md"
CORRECTION_SCRIPT = """
assert dataset.count_values("label_source") == {"model": 35, "person": 1}
assert all(Path(path).is_file() for path in dataset.values("filepath"))
for path, label in [("red/1.png", fo.Classification(label="rosé")), ("blue/2.png", None)]:
    sample = dataset.one(fo.ViewField("run_path") == path)
    sample["label"] = label
    sample.save()
"""


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("fiftyone") or "FIFTYONE_PYTHON" in os.environ), reason="FiftyOne is not installed")
def test_labels_changed_in_fiftyone_become_answers(synthetic_dataset, tmp_path):
    discover(**synthetic_dataset.options).answer({"green/0.png": "green"}).export("dataset")
    load_script, save_script = re.findall(r"```python\n(.*?)```", DOCUMENT.read_text(encoding="utf-8"), re.DOTALL)[-2:]
    environment = os.environ | {"FIFTYONE_DO_NOT_TRACK": "true", "FIFTYONE_DATABASE_DIR": str(tmp_path / "database")}
    interpreter = os.environ.get("FIFTYONE_PYTHON", sys.executable)
    subprocess.run([interpreter, "-c", load_script + CORRECTION_SCRIPT + save_script], env=environment, check=True)
    assert main(["answer", "run", "fiftyone.csv"]) == 0
    assert load("run").corrections == {"green/0.png": "green", "red/1.png": "rosé", "blue/2.png": ""}
