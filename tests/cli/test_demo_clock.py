from datetime import UTC, datetime

from attestory import Workspace
from attestory.fixtures.demo import build_demo


def test_demo_built_during_revocation_window_includes_revocation(tmp_path):
    now = datetime(2026, 11, 4, 12, 3, 30, tzinfo=UTC)
    build_demo(tmp_path / "demo", entries=200, now=now)
    with Workspace.open(tmp_path / "demo", embed=True, clock=lambda: now) as demo:
        past_states, current_states = (
            {row.id: row.state for row in demo.mandates(as_of)} for as_of in ("12:03", None)
        )
        assert (past_states["mandate-101"], current_states["mandate-101"]) == ("active", "revoked")
        assert demo.explain("req-001", "12:03").decision == "PERMIT"
        assert demo.explain("req-002").reason == "REVOKED_MANDATE"
