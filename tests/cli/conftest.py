import shlex

import pytest

from tests.cli.tables import as_csv, read
from wsal_jax.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WSAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    (tmp_path / "in.csv").write_text(as_csv(), "utf-8")
    return tmp_path


def arguments(options, source, out):
    """The votes are `lf_*`, unless `options` names the command."""
    words = shlex.split(options)
    if words[:1] == ["predict"]:
        return [*words[:2], source, "-o", out, *words[2:]]
    if words[:1] in (["label"], ["regress"]):
        return [words[0], source, "-o", out, *words[1:]]
    return ["label", source, "--votes", "lf_*", "-o", out, *words]


@pytest.fixture
def label(folder):
    """Run the command on `content`, or else on the clean table, and read a CSV result."""

    def run(options="--gold gold", content=None, source="in.csv", out="out.csv"):
        if content is not None:
            (folder / source).write_bytes(content if type(content) is bytes else content.encode())
        assert main(arguments(options, source, out)) == 0
        return read(out) if out.endswith(".csv") else None

    return run


@pytest.fixture
def refusal(folder, capsys):
    """Run a command that must fail and change no file, and return its message."""

    def run(options="--gold gold", content=None, source="in.csv", out="out.csv"):
        if content is not None:
            (folder / source).write_bytes(content if type(content) is bytes else content.encode())
        before = {path: path.read_bytes() for path in folder.iterdir()}
        assert main(arguments(options, source, out)) == 2
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
        return capsys.readouterr().err

    return run
