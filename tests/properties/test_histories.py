"""For any history of both gates, the log alone reproduces live reads, as-of reads and replay."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from attestory.authority.agents import GrantAgent
from attestory.bundles.verification import verify_bundle
from attestory.errors import BadInput, NotAllowed
from attestory.fixtures.scenario import Scenario, load_example
from attestory.ledger.trust import Evidence
from attestory.operations import ledger
from attestory.queries.views import VIEWS
from attestory.storage.export import write_export
from attestory.workspace import Workspace
from tests.memory.helpers import SALES, make_batch, make_note
from tests.policy_helpers import make_bank_policy, set_case
from tests.properties.settings import make_settings

BUDGET = 200_000
SLUGS = ("data-residency", "board-approval")
CLAIMS = ("The cap is 500 dollars", "The cap is 900 dollars", "Dana signs")
REQUEST_VARIANTS = (
    *[{}] * 4,
    {"request_id": "again"},
    {"mandate_id": ...},
    {"currency": "EUR"},
    {"case_id": "case-78"},
    {"password": "hunter2", "note": "x" * 3000},
    {"case_id": "x" * 3000},
    {"relies_on": ["note:a"]},
)
voters = st.sampled_from(["h-sam", "h-lee"])
suppress_refusal = suppress(BadInput, NotAllowed)


def read_all_views(workspace, as_of=None):
    """Return the result of each read operation, without its `moment` field."""
    reads = ("timeline", "breakdown", "queue", "mandates", "people", "agents", "policy", "records")
    reads += ("recall", "contradictions", "gaps", "known_gaps", "schemas")
    results = {name: msgspec.to_builtins(getattr(workspace, name)(as_of=as_of)) for name in reads}
    for answer in results.values():
        if isinstance(answer, dict):
            answer.pop("moment", None)
    return results


class HistoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.root = Path(self.scratch.name)
        self.bank = bank = Scenario.bank(self.root / "bank", self.root / "keys")
        set_case(bank, max_refund_cents=10**9)
        bank.owner.set_schema(SALES / "schema.yaml")
        bank.add_agent("scout", "default")
        bank.owner.submit(GrantAgent("scout", "memory"))
        bank.as_agent("scout").propose(make_batch(companies=["Globex"]))
        self.mandate, self.mandates = {"mandate_id": "mandate-101"}, 0
        self.verdicts, self.held, self.permits, self.votes = [], {}, {}, Counter()
        self.promoted, self.checkpoints = 0, {}

    @initialize(offline=st.booleans())
    def initialize_history(self, offline):
        self.create_mandate(offline)
        self.observe_gap(SLUGS[0], "p", "Harbour", approve=True)
        self.request_refund(46_000, {})

    @rule(
        cents=st.sampled_from([1, 42_000, 46_000, 47_000, 60_000]),
        variant=st.sampled_from(REQUEST_VARIANTS),
    )
    def request_refund(self, cents, variant):
        base_fields = {"request_id": f"r{len(self.verdicts)}", "amount_cents": cents}
        self.send_request(load_example("request", **base_fields | self.mandate | variant))

    def send_request(self, request):
        self.verdicts.append(verdict := self.bank.as_agent().decide(request))
        if verdict.decision == "HOLD":
            self.held[verdict.hold] = request
        elif verdict.permitted:
            assert request["request_id"] not in self.permits
            self.permits[request["request_id"]] = verdict.seq
            # Each large refund consumes one approval.
            assert request["amount_cents"] <= 45_000 or self.votes.pop(verdict.hold)

    @precondition(lambda self: self.held)
    @rule(index=st.integers(0, 3))
    def retry_held_request(self, index):
        self.send_request([*self.held.values()][-1 - index % len(self.held)])

    @rule(text=st.sampled_from(["{", "[]", "{}"]), is_known=st.booleans())
    def send_malformed_request(self, text, is_known):
        caller = self.bank.as_agent() if is_known else self.bank.owner.acting_as(token="att_nobody")
        self.verdicts.append(caller.decide(text))

    @rule(
        voter_name=voters,
        index=st.integers(0, 9),
        is_rejection=st.sampled_from([0, 0, 1]),
        should_retry=st.booleans(),
    )
    def cast_vote(self, voter_name, index, is_rejection, should_retry):
        voter = self.bank.as_person(voter_name)
        if holds := self.bank.owner.queue().holds:
            hold = holds[index % len(holds)].id
            with suppress_refusal:
                (voter.reject if is_rejection else voter.approve)(hold, "seen")
                self.votes[hold] += not is_rejection
            if should_retry and hold in self.held:
                self.send_request(self.held[hold])

    @rule(offline=st.booleans())
    def create_mandate(self, offline):
        self.mandates += 1
        alex, name = self.bank.as_person("h-alex"), f"m{self.mandates}"
        terms = load_example("mandate", id=name, max_total_cents=BUDGET)
        self.mandate = {"mandate_id": name}
        if offline:
            self.mandate["mandate"] = alex.sign_mandate(terms)
        else:
            alex.issue_mandate(terms)

    @rule(
        change=st.sampled_from(["revoke", "release", "role", "record", "policy"]), n=st.booleans()
    )
    def change_authority(self, change, n):
        owner = self.bank.owner
        with suppress_refusal:
            if change == "revoke":
                owner.revoke_mandate(self.mandate["mandate_id"])
            elif change == "release":
                owner.release(max(self.permits.values(), default=0), "never paid")
            elif change == "role":
                (owner.grant if n else owner.revoke)("h-sam", "approver")
            elif change == "record":
                set_case(self.bank, max_refund_cents=10**9 + n)
            else:
                owner.set_policy(make_bank_policy(holds={"LARGE_REFUND": {"quorum": 1 + n}}))

    @rule(tag=st.sampled_from("ab"), claim=st.sampled_from(CLAIMS), supersede=st.booleans())
    def propose_note(self, tag, claim, supersede):
        with suppress_refusal:
            self.bank.as_agent("scout").propose(
                make_batch(make_note(tag, claim, supersede=supersede))
            )

    @rule(
        slug=st.sampled_from(SLUGS),
        tag=st.sampled_from("pqr"),
        team=st.sampled_from(["Harbour", "Summit"]),
        approve=st.booleans(),
    )
    def observe_gap(self, slug, tag, team, approve):
        unmapped = make_note(tag, f"Note {tag}.", topic=..., unmapped_gap=slug)
        with suppress_refusal:
            [item] = self.bank.as_agent("scout").propose(make_batch(unmapped, team=team)).items
            if approve and item.hold:
                self.bank.as_person("h-lee").approve(item.hold, "real")

    @rule(slug=st.sampled_from(SLUGS))
    def promote_gap(self, slug):
        self.observe_gap(slug, f"{slug}-1", "Valley", approve=True)
        self.observe_gap(slug, f"{slug}-2", "Summit", approve=True)
        owner, term = self.bank.owner, f"decision.term_{self.promoted}"
        with suppress_refusal:
            owner.promote(owner.promotion(slug, term, "Decision", "A new topic."))
            self.promoted += 1

    @rule(minutes=st.sampled_from([1, 1, 130, 300, -2]))
    def advance_clock(self, minutes):
        self.bank.advance_clock(minutes=minutes)
        if minutes < 0:
            self.request_refund(1, {})
            self.bank.advance_clock(minutes=-minutes)

    @rule()
    def restart_server(self):
        before = read_all_views(self.bank.owner)
        self.bank.close()
        self.bank.open()
        assert read_all_views(self.bank.owner) == before

    @invariant()
    def record_checkpoint(self):
        checkpoint = self.bank.owner.checkpoint()
        self.checkpoints.setdefault(int(checkpoint.split("\n")[1]), checkpoint)
        self.bank.owner.timeline(limit=0)  # so that the live views grow a step at a time

    def teardown(self):
        with self.scratch, self.bank:
            self.check_replay()
            self.check_as_of_reads()
            self.check_rebuilt_views()

    def check_replay(self):
        owner = self.bank.owner
        replay_result = owner.replay()
        assert replay_result.differences == []
        assert replay_result.decisions == sum(verdict.seq is not None for verdict in self.verdicts)
        assert all(row.spent_cents <= BUDGET for row in owner.mandates()[1:])
        directory = owner.bundle(self.root / "bundle").folder
        assert verify_bundle(directory, [Evidence("kept", owner.checkpoint())]).state == "verified"

    def check_as_of_reads(self):
        owner, sizes = self.bank.owner, [*self.checkpoints]
        for size in {*sizes[len(sizes) // 3 :: len(sizes) // 2 + 1]}:
            directory, text = (
                self.root / f"ended-{size}",
                owner.call(ledger.read_lines, 0, size).text,
            )
            write_export(directory, [text], self.checkpoints[size], "")
            past_time = owner.moment(f"@{size - 1}").time
            options = {
                "evidence": [Evidence("kept", self.checkpoints[size])],
                "clock": lambda t=past_time: t,
            }
            with Workspace.open(directory, key=owner.key, **options) as truncated:
                past = remove_vote_permissions(read_all_views(owner, f"@{size - 1}"))
                for read, answer in remove_vote_permissions(read_all_views(truncated)).items():
                    assert answer == past[read], (read, answer, past[read])

    def check_rebuilt_views(self):
        owner = self.bank.owner
        engine, size = owner.transport.engine, owner.status().size

        def read_view_rows():
            return [engine.views.run_query(size, f"FROM {view} ORDER BY ALL") for view in VIEWS]

        live = read_view_rows(), read_all_views(owner)
        assert owner.verify().state == "verified"
        owner.rebuild()
        assert (read_view_rows(), read_all_views(owner)) == live


def remove_vote_permissions(results):
    """Remove the fields that depend on the current state and ledger location."""
    for hold in results["queue"]["holds"]:
        del hold["cannot_approve"], hold["cannot_reject"]
    return results


def test_random_history_supports_rebuild_as_of_and_replay():
    run_state_machine_as_test(HistoryMachine, settings=make_settings(6, stateful_step_count=40))


def test_fixed_history_covers_rare_transitions():
    history = HistoryMachine()
    steps = [
        ("initialize_history", True),
        ("cast_vote", "h-sam", 0, 0, True),
        ("request_refund", 47_000, {}),
        ("cast_vote", "h-lee", 0, 1, True),
        *(("request_refund", 42_000, variant) for variant in REQUEST_VARIANTS),
        ("change_authority", "release", True),
        ("request_refund", 1, {"request_id": "again"}),
        *(("propose_note", tag, claim, False) for tag, claim in zip("ab", CLAIMS, strict=False)),
        ("observe_gap", SLUGS[0], "q", "Summit", False),
        ("restart_server",),
        ("promote_gap", SLUGS[0]),
        ("create_mandate", False),
        ("request_refund", 46_000, {}),
        ("change_authority", "policy", True),
        ("cast_vote", "h-sam", 0, 0, True),
        ("change_authority", "role", False),
        ("cast_vote", "h-lee", 0, 0, True),
        ("send_malformed_request", "{", False),
        ("advance_clock", -2),
        ("advance_clock", 300),
        ("change_authority", "revoke", True),
        ("restart_server",),
        ("retry_held_request", 0),
    ]
    try:
        for name, *arguments in steps:
            getattr(history, name)(*arguments)
            history.record_checkpoint()
    finally:
        history.teardown()
    reasons = {verdict.reason for verdict in history.verdicts}
    assert reasons >= {
        "APPROVED",
        "REJECTED",
        "BUDGET_EXHAUSTED",
        "CLOCK_BEHIND",
        "REVOKED_MANDATE",
    }
    assert history.promoted == 1
