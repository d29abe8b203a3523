from datetime import UTC, datetime

import pytest

from attestory import Workspace
from attestory.fixtures.demo import build_demo


@pytest.mark.parametrize("time", ["00:30", "12:02", "12:06"])
def test_build_demo_writes_example_timeline_and_open_holds(tmp_path, time):
    now = datetime.fromisoformat(f"2026-11-04T{time}").replace(tzinfo=UTC)
    build_demo(tmp_path / "demo", entries=400, now=now)
    with Workspace.open(tmp_path / "demo", embed=True, clock=lambda: now) as demo:
        events = [
            (f"{row.at:%H:%M}", row.type, row.reason)
            for row in demo.timeline("mandate:mandate-101").rows
        ]
        assert events[-3:] == [
            ("12:00", "decision", "PERMITTED"),
            ("12:04", "mandate.revoke", None),
            ("12:05", "decision", "REVOKED_MANDATE"),
        ]
        permit = demo.explain("req-001")
        assert (permit.amount_cents, permit.record.key) == (42_000, "case-77")
        holds = demo.queue().holds
        assert len(holds) >= 5
        assert any(hold.stale for hold in holds)
        assert demo.approve(holds[0], "checked").state == "approved"
        report = demo.verify()
        assert (report.faults, report.state, report.entries) == ([], "verified", 401)
