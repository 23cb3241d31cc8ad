import re
from pathlib import Path

import pytest

TUTORIAL_PATH = Path(__file__).parent.parent / "docs" / "tutorial.md"


@pytest.mark.slow
def test_tutorial_ends_with_checked_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", TUTORIAL_PATH.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, namespace)
    assert namespace["result"].accuracy_interval[0] > 0.6
    assert len(list(Path("garments/train").glob("*/"))) == 3
