"""The benchmark command runs, at toy size. Nothing here looks at a time."""

import json
import re
from importlib import import_module

import pytest

from benchmarks import compare
from benchmarks.__main__ import main, studies
from benchmarks.measure import Measurement, all_jobs
from benchmarks.speed import OURS, Job

JOBS = [name for name, job in all_jobs().items() if not job.needs_data]
# The peers use parts of SciPy and pandas that are on their way out.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize("job", JOBS)
def test_each_speed_job_runs_and_agrees_with_the_installed_peers(job, tmp_path):
    main(["speed", job, "--toy", "-o", str(tmp_path)])
    results = json.loads((tmp_path / "speed.json").read_text())
    assert results["versions"]["jax"]
    assert (results["rows"][0]["job"], results["rows"][0]["contender"]) == (job, OURS)
    assert all(row["agrees"] for row in results["rows"])
    assert job in (tmp_path / "speed.md").read_text()
    assert (tmp_path / "scaling.png").stat().st_size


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
