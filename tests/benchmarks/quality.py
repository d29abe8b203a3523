"""Precision and recall of the memory detectors, with default settings, on labelled data.

python -m tests.benchmarks.quality [DATA] [--half 0|1]
"""

import argparse
import hashlib
import json
from pathlib import Path

from attestory.memory.conflicts import ClaimIndex
from attestory.memory.duplicates import NameIndex


def measure_quality(data_directory: Path, half: int | None = None) -> dict[str, float]:
    """Return every score, on all rows or on one `half`. Rules are developed on half 0 only."""
    scores = {}
    for name in ("companies", "institutions"):
        registry = _read_rows(data_directory / f"names_{name}_registry.jsonl")
        scores |= _score_names(
            name, registry, _read_rows(data_directory / f"names_{name}_incoming.jsonl", half)
        )
    for name in ("fever", "semantoneg"):
        rows = _read_rows(data_directory / f"claims_{name}.jsonl", half)
        flagged = [row["contradiction"] for row in rows if _is_flagged(row)]
        positive_count = sum(row["contradiction"] for row in rows)
        scores |= _compute_scores(name, sum(flagged), len(flagged), positive_count)
    rows = _read_rows(data_directory / "claims_compatible.jsonl", half)
    return scores | {"compatible_false_alarms": sum(map(_is_flagged, rows)) / len(rows)}


def _read_rows(path, half=None):
    lines = path.read_bytes().splitlines()
    return [json.loads(x) for x in lines if half in (None, hashlib.sha256(x).digest()[0] % 2)]


def _score_names(name, registry, incoming):
    """Score name matching. A true positive is a flagged name whose best candidate is its match."""
    index = NameIndex()
    for row in registry:
        index.add(row["name"])
    names = {row["id"]: row["name"] for row in registry}
    best = [
        (row, matches[0].key) for row in incoming if (matches := index.find_similar(row["name"]))
    ]
    true_positives = sum(key == names.get(row["match"]) for row, key in best)
    return _compute_scores(
        name, true_positives, len(best), sum(row["match"] is not None for row in incoming)
    )


def _is_flagged(row):
    index = ClaimIndex()
    index.add("a", row["a"])
    return bool(index.find_conflicts(row["b"]))


def _compute_scores(name, true_positives, flagged, positive_count):
    return {
        f"{name}_precision": true_positives / flagged if flagged else 0.0,
        f"{name}_recall": true_positives / positive_count,
        f"{name}_f1": 2 * true_positives / (flagged + positive_count),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the memory detectors.")
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data/labelled"))
    parser.add_argument("--half", type=int, choices=(0, 1))
    arguments = parser.parse_args()
    for figure, value in measure_quality(arguments.data, arguments.half).items():
        print(f"{figure:26} {value:.3f}")
