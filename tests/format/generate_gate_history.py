"""Write the export and bundle in `gate1/`: requests that gate version 2 judges differently.

Run it with a release of gate version 1, as `python -m tests.format.generate_gate_history DIR`.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from attestory.fixtures.scenario import Scenario
from tests.gate.helpers import ANY, decide_action, issue_mandate, set_policy, set_record

RULES = f"""
    @id("SUSPENDED") forbid {ANY}
    when {{ context has record && context.record has suspended && context.record.suspended }};
    @id("DEAD") forbid {ANY} when {{ principal in Group::"interns" }};
"""


def write_history(bank, output_directory):
    set_policy(bank, RULES)
    issue_mandate(bank, "a")
    set_record(bank, suspended=True)
    assert decide_action(bank, currency="CLF", amount_cents=123).permitted
    held = decide_action(bank, currency="UYI", amount_cents=2000)
    set_record(bank, "case", "case-77", state="verified")
    assert bank.owner.approve(held.hold, "judged again").state == "approved"
    assert decide_action(bank, currency="UYI", amount_cents=2000).reason == "APPROVED"
    issue_mandate(bank, "b", currency="CLF", max_amount_cents=12345)
    assert decide_action(bank).reason == "UNKNOWN_MANDATE"
    bank.owner.reject(
        decide_action(bank, mandate_id="a", currency="CLF", amount_cents=3000).hold, "no"
    )
    assert decide_action(bank, mandate_id="b", currency="CLF", amount_cents=3000).decision == "HOLD"
    bank.owner.export(output_directory / "export")
    bank.owner.bundle(output_directory / "bundle", "type:decision")


if __name__ == "__main__":
    with (
        TemporaryDirectory() as directory,
        Scenario.bank(Path(directory, "bank"), Path(directory, "keys")) as scenario,
    ):
        write_history(scenario, Path(sys.argv[1]))
