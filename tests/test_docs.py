"""The manual is true: its examples run. `make docs` checks its links."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
DOCTESTED = [path for path in sorted(ROOT.glob("wsal_jax/**/*.py")) if b">>> " in path.read_bytes()]


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=name
)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        lines_before = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_before + example[1], page, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("path", DOCTESTED, ids=name)
def test_examples_in_docstrings_give_what_they_show(path):
    module = import_module(name(path.with_suffix("")).replace("/", ".").removesuffix(".__init__"))
    failed, tried = doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert tried
    assert not failed


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [name(page) for page in PAGES[1:] if f"]({name(page)}" not in readme]
