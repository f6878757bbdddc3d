"""The benchmark command runs, at toy size. Nothing here looks at a time."""

import json
import re
from importlib import import_module

import jax
import numpy as np
import pytest

from benchmarks import compare
from benchmarks.__main__ import TOY_SCALE, main, studies
from benchmarks.measure import Measurement, all_jobs
from benchmarks.speed import OURS, Job

JOBS = [name for name, job in all_jobs().items() if not job.needs_data]
# The peers use parts of SciPy and pandas that are on their way out.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize("name", JOBS)
def test_each_speed_job_agrees_with_the_installed_peers_and_not_with_zeros(name):
    job, answers = all_jobs()[name], []

    def once(name, contender, scale, data):
        answers.append(job.contenders[contender](job.inputs(scale, data))())
        return Measurement(1, 1, 0, answers[-1])

    ours, *others = compare.compare(name, TOY_SCALE, None, once)
    assert ours.contender == OURS
    assert not [row.contender for row in others if not row.agrees]
    if len(job.contenders) > 1:
        zeros = jax.tree.map(np.zeros_like, answers[0])
        assert not job.agree(job.inputs(TOY_SCALE, None), zeros, answers[-1])


@pytest.fixture
def toy_jobs(monkeypatch):
    def job(name, peer):
        contenders = {OURS: lambda _: lambda: 1, "peer": lambda _: peer}
        return Job(name, lambda *_: None, contenders, lambda _, ours, theirs: ours == theirs)

    jobs = {"broken": job("broken", lambda: 1 / 0), "sound": job("sound", lambda: 1)}
    for module in ("__main__", "compare", "measure"):
        monkeypatch.setattr(import_module(f"benchmarks.{module}"), "all_jobs", lambda: jobs)
    monkeypatch.setenv("REFERENCE_TORCH_DEVICE", jax.default_backend().replace("gpu", "cuda"))


def test_a_failed_job_keeps_the_finished_rows_each_with_its_device(toy_jobs, tmp_path):
    with pytest.raises(SystemExit, match="failed: broken"):
        main(["speed", "--toy", "-o", str(tmp_path)])
    results = json.loads((tmp_path / "speed.json").read_text())
    assert results["versions"]["jax"]
    assert [(row["job"], row["agrees"]) for row in results["rows"]] == [
        ("broken", None),
        ("sound", None),
        ("sound", True),
    ]
    assert f"| {OURS} | {jax.devices()[0].device_kind} |" in (tmp_path / "speed.md").read_text()
    assert (tmp_path / "scaling.png").stat().st_size


def test_mistyped_names_and_two_kinds_of_device_are_refused(toy_jobs, monkeypatch):
    with pytest.raises(SystemExit, match=r"no contender \['pear'\]"):
        main(["speed", "--against", "pear"])
    with pytest.raises(SystemExit, match=r"no job matches \['suond'\]"):
        main(["speed", "broken", "suond"])
    monkeypatch.setenv("REFERENCE_TORCH_DEVICE", "mps")
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    with pytest.raises(SystemExit, match=r"torch on mps\. Pass --device cpu"):
        main(["speed"])


@pytest.mark.parametrize("study", studies())
def test_each_study_prints_its_figures(study, request, capsys):
    reads_files = getattr(import_module(f"benchmarks.{study}"), "NEEDS_DATA", True)
    folder = request.getfixturevalue("data_folder" if reads_files else "tmp_path")
    main([study, "--toy", "--data", str(folder)])
    last_line = capsys.readouterr().out.strip().splitlines()[-1]
    assert re.search(r"\d\.\d", last_line)
    assert not re.search(r"\bnan\b", last_line)


def test_a_peer_with_another_answer_gets_no_ratio(monkeypatch):
    answers = {OURS: 1, "same": 1, "other": 2}
    job = Job("job", lambda *_: None, answers, lambda _, ours, theirs: ours == theirs)
    monkeypatch.setattr(compare, "all_jobs", lambda: {"job": job})

    def measure(name, contender, scale, data):
        seconds = 1 if contender == OURS else 4
        return Measurement(seconds + 1, seconds, 0, answers[contender])

    _, same, other = compare.compare("job", 1, None, measure)
    assert (same.cold_ratio, same.warm_ratio) == (2.5, 4)
    assert other.warm_ratio is None
    assert "answers differ" in compare.line(other)


def test_growth_and_break_even_come_from_a_run_at_several_scales():
    rows = [compare.Row("job", scale, OURS, 1, 3 * scale, 0) for scale in (0.1, 1, 10)]
    for peer, ratio in {"slow": 100, "even": 0.5, "fast": 0.01}.items():
        rows += [compare.Row("job", s, peer, 1, 1, 0, cold_ratio=ratio * s) for s in (0.1, 1, 10)]
    assert compare.scaling_table(rows).splitlines()[-1] == (
        "| job | 10x | 10x | slow from scale 0.1 or less; even from scale 2; "
        "fast at no scale up to 10 |"
    )
