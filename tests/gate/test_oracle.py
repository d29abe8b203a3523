"""Differential test of the gate against a naive implementation of the bank's rules.

The oracle is written from the text of the policy, mandate and design. It shares no code with the
gate, and it receives as input how each request was constructed, which the gate must derive.
"""

import copy
import random
from collections import Counter
from datetime import timedelta

from msgspec import json

from attestory.authority.keys import generate_key
from attestory.authority.mandates import IssueMandate, Mandate
from attestory.authority.statement import Terms, sign_act
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.parsing.input_files import convert_to_type
from attestory.policy.records import SetRecords

REQUEST_COUNT = 10_000
OTHER_AGENT, FOREIGN_AGENT = "agent/other", "agent/foreign"
CASES = {
    f"case-{n}": {
        "tenant": "bank-b" if n % 50 == 1 else "bank-a",
        "customer_id": f"cust-{n}",
        "state": "open" if n % 50 == 2 else "verified",
        "currency": "EUR" if n % 50 == 3 else "USD",
        "max_refund_cents": 100_000,
    }
    for n in range(1000, 2500)
}
VALID_CASES = [key for n, key in enumerate(CASES) if n % 50 not in (1, 2, 3)]


class Oracle:
    def __init__(self):
        self.mandates = {}
        self.used_request_ids, self.cents_by_mandate, self.cents_by_case = (
            set(),
            Counter(),
            Counter(),
        )

    def get_expected_reason(self, agent, request, mandate, now):
        if agent is None:
            return "UNKNOWN_WORKLOAD"
        amount = request["amount_cents"]
        if isinstance(amount, bool) or not isinstance(amount, int) or amount < 1:
            return "MALFORMED_REQUEST"
        if (agent, request["request_id"]) in self.used_request_ids:
            return "REPLAYED_REQUEST"
        tenant = "bank-b" if agent == FOREIGN_AGENT else "bank-a"
        if mandate is None or mandate["tenant"] != tenant:
            return "UNKNOWN_MANDATE"
        if mandate.get("forged"):
            return "INVALID_MANDATE_SIGNATURE"
        if mandate["human_id"] == "h-former":
            return "ISSUER_NOT_AUTHORIZED"
        if mandate.get("revoked"):
            return "REVOKED_MANDATE"
        if not mandate["not_before"] <= now < mandate["expires_at"]:
            return "MANDATE_OUTSIDE_VALIDITY"
        if mandate["agent_id"] != agent or request["tenant"] != tenant:
            return "WRONG_AGENT_OR_TENANT"
        if request["action"] != "refund.create":
            return "ACTION_NOT_IN_SCOPE"
        if mandate.get("purpose", request["purpose"]) != request["purpose"]:
            return "PURPOSE_MISMATCH"
        if request["currency"] != "USD":
            return "CURRENCY_MISMATCH"
        if amount > mandate["max_amount_cents"]:
            return "AMOUNT_OUT_OF_SCOPE"
        if self.cents_by_mandate[mandate["id"]] + amount > mandate.get("max_total_cents", 10**18):
            return "BUDGET_EXHAUSTED"
        case = CASES.get(request["case_id"])
        if (
            case is None
            or case["tenant"] != tenant
            or case["state"] != "verified"
            or case["customer_id"] != request["customer_id"]
            or case["currency"] != "USD"
            or self.cents_by_case[request["case_id"]] + amount > case["max_refund_cents"]
        ):
            return "CASE_NOT_VERIFIED_OR_MISMATCH"
        if request["purpose"] != "customer-remediation":
            return "NOT_PERMITTED_BY_POLICY"
        if amount > 45_000:
            return "LARGE_REFUND"
        self.used_request_ids.add((agent, request["request_id"]))
        self.cents_by_mandate[mandate["id"]] += amount
        self.cents_by_case[request["case_id"]] += amount
        return "PERMITTED"


def create_mandates(bank, tmp_path):
    """Return the oracle's mandates by id, and the signed mandates that a request can embed."""
    bank.add_agent(OTHER_AGENT, "bank-a")
    bank.add_agent(FOREIGN_AGENT, "bank-b")
    bank.add_person("h-former", "refund-manager")
    for tenant in ("bank-a", "bank-b"):
        tenant_cases = {key: case for key, case in CASES.items() if case["tenant"] == tenant}
        bank.owner.submit(SetRecords(tenant, "case", tenant_cases))
    hour = timedelta(hours=1)
    period = {"not_before": bank.now - hour, "expires_at": bank.now + 9 * hour}
    variants = {
        "good": {},
        "any-purpose": {"purpose": ...},
        "budget": {"max_total_cents": 300_000},
        "stripped": {"human_id": "h-former"},
        "revoked": {},
        "expired": {"expires_at": bank.now + hour},
        "pending": {"not_before": bank.now + 5 * hour},
        "foreign": {"tenant": "bank-b", "agent_id": FOREIGN_AGENT},
    }
    mandates = {
        name: load_example("mandate", id=name, **period | changes)
        for name, changes in variants.items()
    }
    for mandate in mandates.values():
        bank.as_person(mandate["human_id"]).issue_mandate(mandate)
    bank.owner.revoke("h-former", "refund-manager")
    bank.as_person("h-alex").revoke_mandate("revoked")
    mandates["revoked"]["revoked"] = True

    offline = load_example("mandate", id="offline", **period)
    authentic = bank.as_person("h-alex").sign_mandate(offline)
    tampered = copy.deepcopy(authentic)
    tampered["statement"]["act"]["mandate"]["max_amount_cents"] = 9_000_000
    terms = Terms(bank.owner.status().ledger, "h-alex", None, bank.now)
    act = IssueMandate(convert_to_type(offline | {"id": "stolen"}, Mandate, "test"))
    wrong_key_mandate = json.decode(
        json.encode(
            sign_act(act, terms, generate_key(tmp_path / "attacker"), act.mandate.expires_at)
        )
    )
    mandates |= {
        "offline": offline,
        "raised": offline | {"forged": True},
        "stolen": offline | {"forged": True},
    }
    bank.advance_clock(hours=2)
    return mandates, {"offline": authentic, "raised": tampered, "stolen": wrong_key_mandate}


def make_mutations(rng, permitted):
    """Map each mutation's name to its expected reason and the request fields it overrides."""
    make_case_fields = lambda n: {"case_id": f"case-{n}", "customer_id": f"cust-{n}"}  # noqa: E731
    amounts = ["42000", True, None, [42000], -1, 420.5, 0]
    return {
        "signed offline": ("PERMITTED", {"mandate_id": "offline"}),
        "forged mandate": ("INVALID_MANDATE_SIGNATURE", {"mandate_id": "raised"}),
        "attacker's mandate": ("INVALID_MANDATE_SIGNATURE", {"mandate_id": "stolen"}),
        "no such mandate": ("UNKNOWN_MANDATE", {"mandate_id": "nothing"}),
        "stripped role": ("ISSUER_NOT_AUTHORIZED", {"mandate_id": "stripped"}),
        "unknown agent": ("UNKNOWN_WORKLOAD", {"agent": None}),
        "another agent": ("WRONG_AGENT_OR_TENANT", {"agent": OTHER_AGENT}),
        "revoked": ("REVOKED_MANDATE", {"mandate_id": "revoked"}),
        "expired": ("MANDATE_OUTSIDE_VALIDITY", {"mandate_id": "expired"}),
        "pending": ("MANDATE_OUTSIDE_VALIDITY", {"mandate_id": "pending"}),
        "replay": ("REPLAYED_REQUEST", {"request_id": rng.choice(permitted)}),
        "other tenant's mandate": ("UNKNOWN_MANDATE", {"mandate_id": "foreign"}),
        "other tenant's agent": ("UNKNOWN_MANDATE", {"agent": FOREIGN_AGENT}),
        "other tenant named": ("WRONG_AGENT_OR_TENANT", {"tenant": "bank-b"}),
        "other tenant's case": ("CASE_NOT_VERIFIED_OR_MISMATCH", make_case_fields(1001)),
        "open case": ("CASE_NOT_VERIFIED_OR_MISMATCH", make_case_fields(1002)),
        "euro case": ("CASE_NOT_VERIFIED_OR_MISMATCH", make_case_fields(1003)),
        "no such case": ("CASE_NOT_VERIFIED_OR_MISMATCH", make_case_fields(5)),
        "case used up": ("CASE_NOT_VERIFIED_OR_MISMATCH", make_case_fields(1004)),
        "wrong customer": ("CASE_NOT_VERIFIED_OR_MISMATCH", {"customer_id": "cust-1"}),
        "wrong action": ("ACTION_NOT_IN_SCOPE", {"action": "wire.send"}),
        "wrong currency": ("CURRENCY_MISMATCH", {"currency": "EUR"}),
        "wrong purpose": ("PURPOSE_MISMATCH", {"purpose": "marketing"}),
        "unpermitted purpose": (
            "NOT_PERMITTED_BY_POLICY",
            {"purpose": "gift", "mandate_id": "any-purpose"},
        ),
        "over the cap": ("AMOUNT_OUT_OF_SCOPE", {"amount_cents": rng.choice([50_001, 2**53 - 1])}),
        "over the budget": ("BUDGET_EXHAUSTED", {"mandate_id": "budget"}),
        "large": ("LARGE_REFUND", {"amount_cents": rng.choice([45_001, 50_000])}),
        "largest unheld": ("PERMITTED", {"amount_cents": 45_000}),
        **{f"amount {a!r}": ("MALFORMED_REQUEST", {"amount_cents": a}) for a in amounts},
    }


def test_gate_matches_oracle(bank, tmp_path):
    mandates, inline_mandates = create_mandates(bank, tmp_path)
    rng, oracle = random.Random(20261104), Oracle()
    permitted, covered_mutations, runs = ["r-0"], set(), []
    for n in range(REQUEST_COUNT):
        case_id, mutations = rng.choice(VALID_CASES), make_mutations(rng, permitted)
        request = load_example(
            "request", request_id=f"r-{n}", mandate_id="good", agent=REFUND_AGENT, case_id=case_id
        )
        request |= {
            "customer_id": CASES[case_id]["customer_id"],
            "amount_cents": rng.randint(1, 45_000),
        }
        mutation_names = rng.sample(
            sorted(mutations), rng.choices([0, 1, 2, 3], [15, 55, 20, 10])[0]
        )
        for name in mutation_names:
            request |= mutations[name][1]
        agent = request.pop("agent")
        expected = oracle.get_expected_reason(
            agent, request, mandates.get(request["mandate_id"]), bank.now
        )
        if expected == "PERMITTED":
            permitted.append(request["request_id"])
        if len(mutation_names) == 1 and expected == mutations[mutation_names[0]][0]:
            covered_mutations.add(mutation_names[0])
        if request["mandate_id"] in inline_mandates:
            request["mandate"] = inline_mandates[request.pop("mandate_id")]
        if not runs or runs[-1][0] != agent:
            runs.append((agent, []))
        runs[-1][1].append((request, expected))

    decisions = {"PERMITTED": "PERMIT", "LARGE_REFUND": "HOLD"}
    for agent, cases in runs:
        caller = bank.as_agent(agent) if agent else bank.owner.acting_as(token="att_guessed")
        verdicts = caller.decide_all(request for request, _ in cases)
        for (request, expected), verdict in zip(cases, verdicts, strict=True):
            assert (verdict.decision, verdict.reason) == (
                decisions.get(expected, "DENY"),
                expected,
            ), request
    assert covered_mutations == set(make_mutations(rng, permitted))
    assert len(permitted) >= REQUEST_COUNT * 0.05
    assert bank.owner.verify().state == "verified"
