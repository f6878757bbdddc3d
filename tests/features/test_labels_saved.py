from benchmarks import labels_saved
from benchmarks.feature_sets import load


def test_rules_and_fifty_answers_on_real_text(data_folder):
    rows = load(data_folder, "youtube")
    (start, start_brier), (end, end_brier) = labels_saved.learner(rows, (0, 50), seed=0)
    assert 87 < start < end
    assert end_brier < min(start_brier, 14)
