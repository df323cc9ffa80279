import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
SNIPPETS = {
    page: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page", [page for page in SNIPPETS if SNIPPETS[page]], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    snippets = [code for code in SNIPPETS[page] if find_spec("torch") or "torch" not in code]
    exec(compile("\n".join(snippets), page.name, "exec"), {})
    plt.close("all")


def test_the_readme_command_classifies_digits():
    scores = runpy.run_path(ROOT / "examples" / "digits.py")["scores"]
    expected = {"Euclidean": 0.978, "EMD": 0.956, "Sinkhorn": 0.983, "Plain SVC": 0.989}
    assert scores == pytest.approx(expected | {"Described": 1, "Embedded": 1}, abs=0.006)
