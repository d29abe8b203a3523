"""List the differences between the state at an earlier position and the current state."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from attestory.authority.state import Record
from attestory.currency import format_amount
from attestory.memory.state import Node, Revision
from attestory.memory.vocabulary import Vocabulary
from attestory.queries import authority
from attestory.queries.context import ReadContext
from attestory.queries.explanation import Circumstance
from attestory.queries.request_summary import truncate_text
from attestory.queries.review_queue import build_hold_row, list_open_holds
from attestory.state.registry import ENTRY_TYPES

MAX_ROWS_PER_KIND = 200

_ABSENT, _REMOVED = "did not exist", "removed"

type Facts = Iterator[tuple[str, str]]
"""Pairs of a name and its state."""


def list_differences(past: ReadContext, current: ReadContext) -> list[Circumstance]:
    compare = partial(_compare_facts, past, current)
    changes_by_kind = {
        "settings": compare(_describe_ledger),
        "mandates": compare(_describe_mandates),
        "budgets": _compare_spending(past, current),
        "agents": compare(_describe_agents),
        "people": compare(_describe_people),
        "keys": _compare_credentials(past, current),
        "records": _compare_records(past, current),
        "holds": _compare_holds(past, current),
        "terms": compare(partial(_describe_terms, past)),
        "beliefs": _compare_beliefs(past, current),
        "aliases, contradictions and gaps": compare(_describe_curation),
    }
    rows: list[Circumstance] = []
    for kind, changes in changes_by_kind.items():
        rows += islice(changes, MAX_ROWS_PER_KIND)
        if omitted_count := sum(1 for _ in changes):
            rows.append(Circumstance(f"other {kind}", "", f"{omitted_count:,} more changed"))
    return rows


def _compare_facts(
    past: ReadContext, current: ReadContext, describe: Callable[[ReadContext], Facts]
) -> Iterator[Circumstance]:
    before, after = dict(describe(past)), dict(describe(current))
    for name in after | before:
        if before.get(name) != after.get(name):
            yield Circumstance(name, before.get(name, _ABSENT), after.get(name, _REMOVED))


def _describe_ledger(context: ReadContext) -> Facts:
    state, policy = context.state, context.state.config.policy
    holds = list_open_holds(state, context.moment.time)
    yield "entries", f"{context.size:,}"
    yield "open holds", f"{sum(context.reader.can_access(hold.tenant) for hold in holds):,}"
    yield "policy", f"{policy.document.id} {policy.sha256[:12]}" if policy else "none"
    for active_schema in state.schemas.values():
        schema = active_schema.schema
        yield (
            f"schema {schema.name}",
            f"{', '.join(schema.kinds)} ({active_schema.fingerprint[:12]})",
        )
    for name, vocabulary in _get_vocabularies(context).items():
        version = f"version {vocabulary.version}, " if vocabulary.version else ""
        yield f"vocabulary {name}", f"{version}{len(vocabulary.terms):,} terms"
    for entry_type in ENTRY_TYPES.values():
        yield from entry_type.describe_state(state, context.reader)


def _describe_mandates(context: ReadContext) -> Facts:
    for issued in context.state.mandates.values():
        if context.reader.can_access(issued.mandate.tenant):
            yield (
                f"mandate {issued.mandate.id}",
                issued.get_state(context.state, context.moment.time),
            )


def _describe_agents(context: ReadContext) -> Facts:
    for agent in authority.list_agents(context):
        status = ", ".join(("active", *agent.grants))
        yield f"agent {agent.id}", _REMOVED if agent.removed else status


def _describe_people(context: ReadContext) -> Facts:
    for person in context.state.people.values():
        roles = ", ".join(person.roles) or "no role"
        tenants = "" if person.tenants is None else f" in {', '.join(person.tenants)}"
        yield f"person {person.name}", _REMOVED if person.removed else roles + tenants


def _get_vocabularies(context: ReadContext) -> dict[str, Vocabulary]:
    return {
        f"{active_schema.schema.name}/{name}": vocabulary
        for active_schema in context.state.schemas.values()
        for name, vocabulary in active_schema.schema.vocabularies.items()
    }


def _describe_terms(past: ReadContext, context: ReadContext) -> Facts:
    """Skip vocabularies that are newer than `past`, since all of their terms would be listed."""
    earlier = _get_vocabularies(past)
    for name, vocabulary in _get_vocabularies(context).items():
        if name in earlier:
            for term, spec in vocabulary.terms.items():
                yield f"term {term} in {name}", spec.status


def _describe_curation(context: ReadContext) -> Facts:
    state, can_read_tenant = context.state, context.reader.can_access
    for alias in state.aliases.values():
        if can_read_tenant(alias.node.tenant):
            yield f"alias {_format_node(alias.node)}", alias.target.id
    for contradiction in state.contradictions.values():
        first, second = contradiction.nodes
        if can_read_tenant(first.tenant):
            status = contradiction.resolution or f"{first.id} and {second.id} disagree"
            yield f"contradiction {contradiction.id}", status
    for gap in dict.fromkeys([*state.gap_nodes, *state.gap_holds]):
        if verdict := state.gap_verdicts.get(gap):
            status = f"{verdict.state} to {verdict.term}" if verdict.term else verdict.state
            yield f"decision on gap {gap.slug} in {gap.schema}/{gap.vocabulary}", status


def _compare_spending(past: ReadContext, current: ReadContext) -> Iterator[Circumstance]:
    def format_spending(row: authority.MandateRow | None) -> str:
        if row is None or not row.uses:
            return "unused"
        amount = f", {format_amount(row.spent_cents, row.spent_in)}" if row.spent_cents else ""
        return f"{row.uses:,} use{'s' * (row.uses != 1)}{amount}"

    earlier = {row.id: row for row in authority.list_mandates(past)}
    for row in authority.list_mandates(current):
        before, after = format_spending(earlier.get(row.id)), format_spending(row)
        if before != after:
            yield Circumstance(f"budget of {row.id}", before, after)


def _get_credentials(context: ReadContext) -> dict[str, object]:
    state = context.state
    agents = (agent for agent in state.agents.values() if context.reader.can_access(agent.tenant))
    return {
        "ledger key": state.config.log_key,
        "recovery key": state.config.recovery_key,
        **{f"key of {person.name}": person.key for person in state.people.values()},
        **{f"token of {agent.id}": agent.token_sha256 for agent in agents},
        **{f"keys of issuer {issuer.name}": issuer.keys for issuer in state.issuers.values()},
    }


def _compare_credentials(past: ReadContext, current: ReadContext) -> Iterator[Circumstance]:
    """Report that a credential changed, and never its value."""
    after = _get_credentials(current)
    for name, before in _get_credentials(past).items():
        if after.get(name, before) != before:
            change = "replaced" if before and after[name] else "set" if after[name] else _REMOVED
            yield Circumstance(name, "set" if before else "none", change)


def _format_fields(fields: dict[str, Any], other: dict[str, Any]) -> str:
    """Format the items of `fields` that differ in `other`, compared as JSON so 1 is not true."""
    encode = msgspec.json.encode
    return " ".join(
        truncate_text(f"{name}={encode(fields.get(name)).decode()}")
        for name in fields | other
        if encode(fields.get(name)) != encode(other.get(name))
    )


def _compare_records(past: ReadContext, current: ReadContext) -> Iterator[Circumstance]:
    def index_records(context: ReadContext) -> dict[tuple[str, str, str], Record]:
        records = filter(
            lambda record: context.reader.can_access(record.tenant), context.state.records.values()
        )
        return {(record.tenant, record.type, record.key): record for record in records}

    before, after = index_records(past), index_records(current)
    for key in after | before:
        old, new, name = before.get(key), after.get(key), "record {1} {2} ({0})".format(*key)
        if old is None or new is None:
            versions = (record and f"version #{record.version}" for record in (old, new))
            yield Circumstance(name, next(versions) or _ABSENT, next(versions) or _REMOVED)
        elif old is not new and (change := _format_fields(new.fields, old.fields)):
            yield Circumstance(name, _format_fields(old.fields, new.fields), change)


def _compare_holds(past: ReadContext, current: ReadContext) -> Iterator[Circumstance]:
    def describe_hold(context: ReadContext, hold_id: int) -> str:
        if (hold := context.state.holds.get(hold_id)) is None:
            return _ABSENT
        row = build_hold_row(context, hold)
        status = f"{'stale' if row.stale else 'open'}, {row.approvals} approvals"
        return status if row.state == "open" else row.state

    for hold in current.state.holds.values():
        earlier = past.state.holds.get(hold.id)
        had_ended = earlier and (earlier.used_by or earlier.closed)
        if current.reader.can_access(hold.tenant) and not had_ended:
            before, after = describe_hold(past, hold.id), describe_hold(current, hold.id)
            if before != after:
                yield Circumstance(f"hold {hold.id} on {hold.subject}", before, after)


def _format_node(node: Node) -> str:
    return f"{node.id} ({', '.join(filter(None, (node.tenant, node.scope)))})"


def _format_revision(context: ReadContext, revision: Revision | None) -> str:
    if revision is None:
        return _ABSENT
    if revision.content.retracted:
        return "retracted"
    claim = truncate_text(context.state.get_claim_text(revision.node, revision.content).strip())
    return f"revision {revision.number}" + (f": {claim}" if claim else "")


def _compare_beliefs(past: ReadContext, current: ReadContext) -> Iterator[Circumstance]:
    for revision in current.state.revisions.values():
        if revision.seq >= past.size and current.reader.can_access(revision.node.tenant):
            before = _format_revision(past, past.state.revisions.get(revision.node))
            name = f"belief {_format_node(revision.node)}"
            yield Circumstance(name, before, _format_revision(current, revision))
