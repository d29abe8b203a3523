"""Three servers under load, while they are killed and PostgreSQL crashes."""

from collections import Counter

from attestory.errors import Unavailable
from attestory.fixtures.scenario import load_example
from tests.faults.conftest import trial  # noqa: F401
from tests.faults.harness import get_round_range, make_request

BUDGET, USES, LARGE = 700, 25, 46_000


def retry_until_available(operation):
    """Call `operation`, retrying while its node or database is unavailable."""
    for _ in range(200):
        try:
            return operation()
        except Unavailable:
            continue
    return operation()


def test_crashes_cause_no_lost_receipt_or_invalid_permit(
    trial,  # noqa: F811
    private_cluster,
):
    from attestory.admin.node_join import join_shared_log, read_invitation, write_invitation
    from attestory.admin.storage_migration import move_to_postgres

    address, rng = private_cluster.create_schema(), trial.random
    move_to_postgres(trial.directory, address)
    status = trial.open_client().status()
    write_invitation(trial.directory, status.ledger, status.log_key, trial.root / "invitation")
    nodes = [trial.directory, trial.root / "second", trial.root / "third"]
    for directory in nodes[1:]:
        join_shared_log(directory, read_invitation(trial.root / "invitation"), address)
    issuers = [trial.open_client(directory, "h-alex") for directory in nodes]
    approvers = [trial.open_client(directory, "h-sam") for directory in nodes]
    round_indexes, current_round, revoked_at, late_verdicts = get_round_range(3, 60), [0], {}, {}
    for round_index in round_indexes:
        for name, limit in (("budget", {"max_total_cents": BUDGET}), ("uses", {"max_uses": USES})):
            mandate = load_example("mandate", id=f"{name}-{round_index}", not_before=..., **limit)
            issuers[0].issue_mandate(mandate | {"max_amount_cents": BUDGET})
        issuers[0].issue_mandate(
            load_example("mandate", id=f"revoked-{round_index}", not_before=...)
        )

    def make_random_request(name, rng):
        kind = rng.choice(("budget", "uses", "revoked", "held"))
        if kind == "held":
            return make_request(name, cents=LARGE + current_round[0])
        return make_request(name, f"{kind}-{current_round[0]}", rng.randint(1, 40))

    def wait_for_all_nodes():
        for directory in nodes:
            trial.wait_for_responses(3, directory)

    with trial.generate_load(nodes * 2, make_random_request):
        for round_index in round_indexes:
            current_round[0], node_index = round_index, rng.randrange(3)
            wait_for_all_nodes()
            requests = [make_request(f"held-{round_index}", cents=LARGE + round_index)]
            while not (held := trial.send_requests(approvers[node_index], requests)):
                pass
            retry_until_available(lambda: approvers[node_index].approve(held[0].hold, "checked"))  # noqa: B023
            trial.kill_server(rng.choice(nodes))
            name = f"revoked-{round_index}"
            revoked_at[name] = retry_until_available(
                lambda: rng.choice(issuers).revoke_mandate(name)  # noqa: B023
            ).seq
            late_verdicts[name] = [
                trial.send_requests(node, [make_request(f"late-{round_index}", name)])
                for node in issuers
            ]
            if round_index % 3 == 1:
                private_cluster.crash()
                private_cluster.start()
            wait_for_all_nodes()

    assert {
        v.reason for name in late_verdicts for verdicts in late_verdicts[name] for v in verdicts
    } == {"REVOKED_MANDATE"}
    audits = [trial.audit_ledger(directory) for directory in nodes]
    assert audits[0].items() <= audits[1].items() <= audits[2].items()
    spent, uses, holds = Counter(), Counter(), Counter()
    for seq, permit in audits[2].items():
        assert seq < revoked_at.get(permit["mandate_id"], seq + 1)
        spent[permit["mandate_id"]] += permit["amount_cents"]
        uses[permit["mandate_id"]] += 1
        holds[permit["amount_cents"]] += permit["amount_cents"] >= LARGE
    assert max(spent[f"budget-{round_index}"] for round_index in round_indexes) <= BUDGET
    assert max(uses[f"uses-{round_index}"] for round_index in round_indexes) == USES
    assert max(holds.values()) == 1
    reasons = {verdict.reason for verdict in trial.received_verdicts}
    assert {"BUDGET_EXHAUSTED", "REPLAYED_REQUEST", "REVOKED_MANDATE"} <= reasons
