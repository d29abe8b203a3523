from tests.benchmarks.suites.extraction import compute_alias_scores, compute_grounding_scores


def test_grounding_scores_meet_thresholds(shared_data):
    rejection_rate, retention_rate = compute_grounding_scores(shared_data / "labelled")
    assert rejection_rate >= 0.78
    assert retention_rate >= 0.93


def test_alias_f1_meets_threshold(shared_data):
    """The `make bench` target is 0.68. This threshold is the measured F1 minus a margin."""
    assert compute_alias_scores(shared_data / "labelled")[2] >= 0.64
