"""The write gate: compute a plan from the state, the items and the time. It has no side effects."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from attestory.authority.state import APPROVER, OWNER, RECORDS
from attestory.authority.tenants import check_tenant
from attestory.errors import BadInput, NotAllowed
from attestory.memory.batch import SECTIONS, Fields, Item, to_text
from attestory.memory.checks.collisions import (
    check_against_memory,
    check_not_rejected,
    check_similar_keys,
)
from attestory.memory.checks.item import check_item
from attestory.memory.checks.references import check_references
from attestory.memory.entries import IngestRun, Proposal
from attestory.memory.findings import Finding, Verdict
from attestory.memory.indexes import KeyIndex
from attestory.memory.planned_item import PlannedItem
from attestory.memory.schema import SchemaFiles
from attestory.memory.state import MemoryState, Partition, SourceClass, Writer

PackRunner = Callable[[SchemaFiles, Fields, list[Item]], list[Finding]]

WRITER_ROLES = (OWNER, RECORDS, APPROVER)
MAX_HEADER_BYTES = 16 * 2**10


def start_run(state: MemoryState, tenant: str, writer: Writer, batch: Fields) -> IngestRun:
    """Build the `IngestRun` of `batch`, whose header retains only top-level scalar values.

    Raise `BadInput` if a value that would be dropped is one that the gate needs.
    """
    check_tenant(state, tenant, state.people.get(writer.name))
    for name in state.list_kind_names():
        misplaced = batch.get(name) if name not in SECTIONS else None
        if isinstance(misplaced, list) and any(isinstance(item, dict) for item in misplaced):
            raise BadInput(f"{name} is a kind; indent it under `nodes` or `declare`")
    scope_labels = (active_schema.schema.scope_label for active_schema in state.schemas.values())
    for name in ("scope", *scope_labels, "source_class", "valid_from", "valid_until"):
        if isinstance(batch.get(name), list | dict):
            raise BadInput(f"{name} must be one value, not a list or a mapping")
    header = {name: value for name, value in batch.items() if to_text(value)}
    if len(msgspec.json.encode(header)) > MAX_HEADER_BYTES:
        raise BadInput(f"the source and other top-level values may have {MAX_HEADER_BYTES} bytes")
    return IngestRun(tenant, writer, header)


def get_max_source_class(state: MemoryState, writer: Writer, tenant: str) -> SourceClass:
    """Return the highest source class that `writer` may claim in `tenant`.

    Raise `NotAllowed` if `writer` may not write there.
    """
    if writer.is_agent:
        agent = state.find_active_agent(writer.name)
        if agent and agent.tenant != tenant:
            raise NotAllowed(f"{writer.name} writes only for its own tenant, {agent.tenant}")
        if agent is None or "memory" not in agent.grants:
            raise NotAllowed(f"{writer.name} writes memory only after `agent grant ID memory`")
        return "DERIVED" if "derived" in agent.grants else "PROPOSED"
    person = state.people.get(writer.name)
    if person is None:
        raise NotAllowed("this ledger knows no key of yours")
    person.require_role(WRITER_ROLES, tenant)
    return "AUTHORITATIVE" if person.has_role(OWNER, RECORDS) else "PROPOSED"


def plan_items(
    state: MemoryState,
    run: IngestRun,
    items: list[Item],
    now: datetime,
    run_packs: PackRunner,
    external_findings: Sequence[Finding] = (),
) -> list[PlannedItem]:
    """Check `items` and return a `PlannedItem` for each.

    `external_findings` come from checks before the gate, such as a quote missing from its document.
    """
    max_source_class = get_max_source_class(state, run.writer, run.tenant)
    planned_items = [PlannedItem(state, run, item) for item in items]
    # 1. Check each item in isolation.
    node_counts = Counter(planned.node for planned in planned_items)
    for planned in planned_items:
        check_item(state, planned, max_source_class)
        if node_counts[planned.node] > 1 and planned.node.key:
            planned.block_item(
                "key_unique_in_file",
                f"{planned.node.id} is in the file {node_counts[planned.node]} times",
            )
    # 2. Run the schema's check packs.
    findings_by_item = defaultdict(list)
    for finding in (
        *map(Finding.to_sanitized, external_findings),
        *_iter_pack_findings(planned_items, run_packs),
    ):
        findings_by_item[None if finding.verdict is Verdict.HALT else finding.item_id].append(
            finding
        )
    # 3. Check each item against stored nodes, and against earlier new keys in the file.
    new_keys: dict[Partition, KeyIndex] = {}
    for planned in planned_items:
        if planned.content:
            planned.findings += findings_by_item[None] + findings_by_item.get(planned.node.id, [])
            check_against_memory(state, planned, planned.content)
        if planned.content and not (
            planned.current_belief or planned.is_unchanged or planned.is_blocked
        ):
            if planned.node.partition not in new_keys:
                new_keys[planned.node.partition] = KeyIndex(planned.kind)
            check_similar_keys(state, planned, new_keys[planned.node.partition])
        if planned.is_unchanged:  # an unchanged item needs no approval
            planned.findings = [
                f for f in planned.findings if f.verdict is not Verdict.REQUIRE_APPROVAL
            ]
        elif planned.node in state.node_holds and not planned.is_blocked:
            check_not_rejected(state, planned, now)
    # 4. Check references last: an item is held or blocked with the nodes that it references.
    check_references(state, planned_items)
    return planned_items


def refresh_proposal(state: MemoryState, proposal: Proposal) -> Proposal:
    """Return `proposal` as it would be written under the current schema.

    It uses no index and runs no check pack.
    """
    planned = PlannedItem(state, proposal.run, proposal.item)
    if planned.node != proposal.node:
        return proposal
    check_item(state, planned, proposal.content.source_class)
    if planned.content:
        check_against_memory(state, planned, planned.content)
    repeated_checks = {
        "vocab_membership",
        "vocab_synonym_folded",
        *(f.check for f in planned.findings),
    }
    retained_findings = (
        finding for finding in proposal.findings if finding.check not in repeated_checks
    )
    return replace(
        proposal,
        content=planned.content or proposal.content,
        findings=(*planned.findings, *retained_findings),
    )


def _iter_pack_findings(
    planned_items: list[PlannedItem], run_packs: PackRunner
) -> Iterator[Finding]:
    groups: dict[str, list[PlannedItem]] = defaultdict(list)
    for planned in planned_items:
        if (
            planned.content
            and planned.active_schema
            and planned.active_schema.schema.packs
            and not planned.content.retracted
        ):
            groups[planned.active_schema.schema.name].append(planned)
    for group in groups.values():
        assert group[0].active_schema is not None
        yield from run_packs(
            group[0].active_schema.files, group[0].run.header, [p.item for p in group]
        )
