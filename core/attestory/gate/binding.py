"""Compute a hold's content digest, and its basis: the policy and record versions that it used."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from attestory.authority.mandates import IssuedMandate
from attestory.gate.decision import Decision
from attestory.gate.policy_evaluation import Fields, find_inherited_records, find_record
from attestory.gate.reasons import Denial
from attestory.gate.state import GateState
from attestory.policy.document import ActionSpec
from attestory.policy.policy import CompiledPolicy
from attestory.review.holds import Hold

# The agent and the mandate are bound as the gate resolved them, however the request names them.
_UNBOUND_FIELDS = ("request_id", "mandate_id", "mandate", "agent_id", "tenant")
encode_sorted = msgspec.json.Encoder(order="sorted").encode


def select_bound_fields(spec: ActionSpec, fields: Fields) -> Fields:
    unbound = _UNBOUND_FIELDS + spec.cosmetic
    return {name: value for name, value in fields.items() if name not in unbound}


def compute_content_digest(
    spec: ActionSpec, fields: Fields, agent_id: str | None, mandate_sha256: str | None
) -> str:
    bound = ["action", agent_id, mandate_sha256, select_bound_fields(spec, fields)]
    return hashlib.sha256(encode_sorted(bound)).hexdigest()


def format_basis(policy: CompiledPolicy, record_versions: Iterable[int | None]) -> str:
    records = "".join(f" record @{version}" for version in record_versions)
    return f"policy {policy.sha256}@{policy.seq}{records}"


def compute_basis(
    state: GateState, issued: IssuedMandate, fields: Fields, gate_version: int
) -> str:
    policy = state.config.policy
    assert policy is not None
    spec = policy.get_spec(fields["action"], gate_version)
    primary = find_record(state, issued.mandate, spec.record, fields)
    inherited = find_inherited_records(state, issued.mandate, spec, fields).values()
    return format_basis(
        policy, [primary.version if primary else None, *(r.version for r in inherited)]
    )


def find_live_holds(
    state: GateState,
    mandates: Iterable[IssuedMandate],
    fields: Fields,
    now: datetime,
    gate_version: int,
) -> Iterator[tuple[IssuedMandate, Hold]]:
    """Yield each of `mandates` under which this request has an unused, unexpired hold."""
    policy = state.config.policy
    assert policy is not None
    spec = policy.get_spec(fields["action"], gate_version)
    for issued in mandates:
        hold = state.find_hold_by_content(
            compute_content_digest(spec, fields, issued.mandate.agent_id, issued.sha256)
        )
        if hold and hold.is_live(now):
            yield issued, hold


def check_rejections(
    state: GateState,
    mandates: Iterable[IssuedMandate],
    fields: Fields,
    now: datetime,
    receipt: Decision,
) -> None:
    """Raise Denial if a person's rejection of this request under any of `mandates` is active."""
    for issued, hold in find_live_holds(state, mandates, fields, now, receipt.gate):
        rejection = hold.rejection
        if rejection and hold.basis == compute_basis(state, issued, fields, receipt.gate):
            receipt.hold, receipt.content, receipt.basis = hold.id, hold.content, hold.basis
            raise Denial("REJECTED", f"{rejection.person} rejected this: {rejection.reason}")
