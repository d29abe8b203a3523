"""Each pane's repaint with 10,000 open holds: the real console, from a key to its output."""

from attestory import Workspace
from attestory.fixtures.demo import build_demo
from tests.benchmarks.console import Terminal
from tests.benchmarks.harness import Measurement, compute_percentile

HOLD_COUNT, GAP_COUNT, PAIR_COUNT, KEYPRESS_COUNT = 10_000, 200, 500, 30

# Each pane's key, and a pattern that appears only after its rows or detail have loaded.
PANES = {
    "Queue": ("1", r"▸ +refund"),
    "Timeline": ("2", r"▸ +\d+ "),
    "Integrity": ("3", r"(?i)completeness"),
    "Contradictions": ("4", r"▸ note:"),
    "Gaps": ("5", r"▸ [a-z]+-"),
}


def _populate_workspace(workspace):
    """Write held observations across gaps, and conflicting claims. Return the last seq."""
    header = {"source": "benchmark", "date": "2026-07-03", "team": "Harbour"}
    held = [
        {"tag": f"held_{n}", "statement": f"Remark {n}.", "unmapped_gap": f"clause-{n % GAP_COUNT}"}
        for n in range(HOLD_COUNT + 3 * KEYPRESS_COUNT)  # the slider steps back over these
    ]
    companies = [{"name": f"Plan {n}"} for n in range(PAIR_COUNT)]
    claims = [
        {
            "tag": f"fee_{n}_{fee}",
            "topic": "objection.price",
            "statement": f"The fee is {fee} dollars.",
            "companies": [f"Plan {n}"],
        }
        for n in range(PAIR_COUNT)
        for fee in (10, 20)
    ]
    workspace.propose(header | {"declare": {"company": companies}, "nodes": {"note": claims}})
    workspace.propose(header | {"nodes": {"note": held}})
    assert workspace.queue(limit=0).total >= HOLD_COUNT
    return workspace.status().size - 1


def run_suite(bench):
    directory = bench.allocate_workspace("panes")
    key = build_demo(directory, entries=300)
    with Workspace.open(directory, key=key) as workspace:
        last_seq = _populate_workspace(workspace)
        total = workspace.queue(as_of=f"@{last_seq - KEYPRESS_COUNT}", limit=0).total
        holds = [hold.id for hold in workspace.queue(limit=KEYPRESS_COUNT + 1).holds]
        pair_ids = [row.id for row in workspace.contradictions(limit=KEYPRESS_COUNT + 1).rows]
        slugs = [row.slug for row in workspace.gaps().rows]
    # The pattern expected in the detail view after each cursor move.
    detail_patterns = {
        "Queue": [f"Hold {hold} " for hold in holds[1:]],
        "Contradictions": [f"Contradiction {pair} " for pair in pair_ids[1:]],
        "Gaps": [rf"open {slug}\b" for slug in slugs[1 : KEYPRESS_COUNT + 1]],
    }
    terminal = Terminal("-w", directory, "--key", key)
    try:
        terminal.wait_for("▸ ")
        switch_seconds = {name: [] for name in PANES}
        for _ in range(KEYPRESS_COUNT):
            for name in (*list(PANES)[1:], "Queue"):
                switch_seconds[name].append(terminal.time_keypress(*PANES[name]))
        for name, samples in switch_seconds.items():
            yield _make_measurement(f"{name}: switch to it", samples)
        for name, patterns in detail_patterns.items():
            if name != "Queue":
                terminal.time_keypress(*PANES[name])
            yield _make_measurement(
                f"{name}: next row, with its detail",
                [terminal.time_keypress("j", p) for p in patterns],
            )
        terminal.time_keypress(*PANES["Timeline"])
        steps = [
            terminal.time_keypress("h", rf"▸ +{last_seq - n} ")
            for n in range(1, KEYPRESS_COUNT + 1)
        ]
        yield _make_measurement("Timeline: slider step", steps)
        terminal.time_keypress("1", f"Held {total:,}")
        steps = [
            terminal.time_keypress("h", f"Held {total - n:,}") for n in range(1, KEYPRESS_COUNT + 1)
        ]
        yield _make_measurement("Queue: slider step", steps)
        terminal.time_keypress(*PANES["Gaps"])
        remaining = total - KEYPRESS_COUNT
        steps = [
            terminal.time_keypress("h", f"Queue {remaining - n:,}")
            for n in range(1, KEYPRESS_COUNT + 1)
        ]
        yield _make_measurement("Gaps: slider step, to the header's counts", steps)
    finally:
        terminal.close()


def _make_measurement(label, samples):
    median = f"median {compute_percentile(samples, 0.5) * 1000:.0f} ms"
    return Measurement(
        f"{label}, p95", compute_percentile(samples, 0.95) * 1000, "ms", at_most=50, note=median
    )
