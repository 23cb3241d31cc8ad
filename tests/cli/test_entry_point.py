"""Start-up and exit. A command is as slow as its imports, so each loads only the heavy libraries that it needs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.runs import build_discover_arguments
from sncd_nb import discover
from sncd_nb.cli import main

HEAVY_MODULES = {
    *("torch", "torchvision", "torch._dynamo", "timm", "transformers", "accelerate", "gensim", "sklearn", "scipy"),
    *("pandas", "matplotlib", "tornado", "anywidget", "IPython", "pillow_heif", "tifffile", "openpyxl", "faiss"),
}
ALLOWED_MODULES = {
    "evaluate run/predictions.csv --truth new": {"scipy", "sklearn", "pandas"},  # scikit-learn may import pandas
    "export run/predictions.csv new --out sorted": set(),
    "predict run new/red/0.png --out more.csv": {"torch", "scipy"},
    "answer run answers.csv": {"torch", "scipy"},
    "discover": {"torch", "scipy"},
}
LIST_MODULES = """
import json, sys, types
from sncd_nb.cli import main
if sys.argv[1] not in ("evaluate", "export"):
    from helpers.fake_encoders import install_fake_encoders
    install_fake_encoders(types.SimpleNamespace(setattr=setattr))
assert main(sys.argv[1:]) == 0
print(json.dumps([*sys.modules]))
"""
REGISTER_LATE_EXIT_HANDLER = """
import atexit, sys
from sncd_nb.cli import entry_point
call_handler = entry_point._call_handler
entry_point._call_handler = lambda options: atexit.register(print, "exit handler") and call_handler(options)
sys.exit(entry_point.main())
"""


@pytest.mark.parametrize("command", ALLOWED_MODULES, ids=lambda command: command.split()[0])
def test_command_imports_only_needed_libraries(synthetic_dataset, command):
    discover(**synthetic_dataset.options)
    Path("answers.csv").write_text("path,name\nred/0.png,blue\n")
    arguments = command.split()
    if command == "discover":
        arguments = build_discover_arguments(**synthetic_dataset.options | {"labeled": None, "out": "other"})
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    output = subprocess.check_output([sys.executable, "-c", LIST_MODULES, *arguments], env=environment)
    assert set(json.loads(output.splitlines()[-1])) & HEAVY_MODULES <= ALLOWED_MODULES[command]


def test_parser_imports_no_third_party_library():
    script = (
        "import sys, sncd_nb.cli as cli; cli.entry_point.build_parser(); print({'numpy', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_discover_help_lists_basic_options_first(capsys):
    with pytest.raises(SystemExit):
        main(["discover", "--help"])
    options = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  --")]
    assert options[:3] == ["--unlabeled", "--names", "--out"]


def test_fast_exit_keeps_status_output_and_exit_handlers(tmp_path):
    command = [sys.executable, "-c", REGISTER_LATE_EXIT_HANDLER, "evaluate", tmp_path / "none.csv", "--truth", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONUNBUFFERED": ""})
    assert process.returncode == 2
    assert process.stdout == "exit handler\n"
    assert process.stderr.startswith("sncd: Cannot read")
