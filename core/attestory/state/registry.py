"""The registry of entry types. A new type needs its own module and one registration here."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from operator import attrgetter
from typing import Any

from attestory.authority import (
    agents,
    enrichment,
    integration_settings,
    ledger_config,
    mandates,
    people,
    recovery,
)
from attestory.authority.state import AuthorityState, Person
from attestory.authority.statement import Act, SignedStatement
from attestory.gate.decision import Decision
from attestory.gate.outcomes import Outcome, Release
from attestory.ledger.entry import Body, Entry
from attestory.ledger.entry_graph import RdfMapping
from attestory.memory import acts as memory_acts
from attestory.memory import entries as memory
from attestory.memory import gaps
from attestory.policy import policy, records
from attestory.review import votes
from attestory.state import dependencies
from attestory.state import rdf_mappings as rdf

REFERENCE_COLUMNS = frozendict(
    **dict.fromkeys(("agent", "mandate", "request", "status"), "VARCHAR"),
    **dict.fromkeys(("hold", "permit", "cause"), "BIGINT"),
)
"""The timeline columns that a registration can fill, with their SQL types."""


@dataclass(frozen=True)
class EntryType:
    """Everything that the product knows about one type of entry.

    A field path is a dotted name in the body or, for a signed statement, in its act.
    """

    body_type: type[Body | Act]
    """It gives the stored name (`TYPE`), the fold (`apply_to_state`), the summary
    (`format_summary`) and, for an act, the signer's roles (`ROLES`) and the tenant (`get_tenant`).
    """
    _: KW_ONLY
    columns: Mapping[str, str]
    """The field path for each of `REFERENCE_COLUMNS` that the type has. Filters match them, rows
    and explanations show them, and a bundle includes the agent and the entries that they name."""
    rdf: RdfMapping | None
    """Adds the type's nodes to the entry's graph. None gives only the Evidence node."""
    erasable: tuple[str, ...]
    """The paths of the fields that hold personal data or free text."""
    dependencies: Callable[[Any, Entry[Any]], Iterable[int | None]] = lambda _state, _entry: ()
    """Yields the positions that a bundle must include, besides the signer's and `columns`."""
    bundled_types: tuple[str, ...] = ()
    """The types of which a bundle must include every entry."""
    describe_state: Callable[[Any, Person], Iterable[tuple[str, str]]] = lambda _state, _reader: ()
    """Yields the names and values of the type's settings, to compare two ledger positions."""
    is_ledger_wide: bool = False
    """Whether the entry has no tenant, and so is visible to the readers of every tenant."""
    is_landmark: bool = False
    """Whether the histogram marks it, as a change of policy or a withdrawal of authority."""
    repeats_triples: bool = False
    """Whether two entries of the type can have the same triple."""

    def __post_init__(self) -> None:
        body_type = self.body_type
        if unknown := self.columns.keys() - REFERENCE_COLUMNS.keys():
            raise TypeError(f"{body_type.TYPE}: {sorted(unknown)} are not in REFERENCE_COLUMNS")
        if issubclass(body_type, Act) and self.is_ledger_wide != (
            body_type.get_tenant is Act.get_tenant
        ):
            raise TypeError(f"{body_type.TYPE} needs either get_tenant or is_ledger_wide=True")


ENTRY_TYPES: dict[str, EntryType] = {}


def register_entry_type(entry_type: EntryType) -> None:
    if ENTRY_TYPES.setdefault(entry_type.body_type.TYPE, entry_type) is not entry_type:
        raise TypeError(f"{entry_type.body_type.TYPE} is registered twice")


def get_payload(entry: Entry[Any]) -> Any:
    """Return the act of a signed statement, or else the body."""
    return entry.body.parsed.act if isinstance(entry.body, SignedStatement) else entry.body


def get_references(entry: Entry[Any]) -> dict[str, Any]:
    """Return the value of each of `REFERENCE_COLUMNS` in `entry`, or None where it has none."""
    payload, columns = get_payload(entry), ENTRY_TYPES[entry.type].columns
    values = {column: attrgetter(path)(payload) for column, path in columns.items()}
    return dict.fromkeys(REFERENCE_COLUMNS) | values


def _describe_issuers(state: AuthorityState, _reader: Person) -> Iterable[tuple[str, str]]:
    for issuer in state.issuers.values():
        yield f"issuer {issuer.name}", f"{', '.join(issuer.agents)} for {issuer.audience}"


_AGENT, _HOLD, _REASON = {"agent": "agent_id"}, {"hold": "hold"}, ("reason",)
_NODE, _SCHEMAS = _AGENT | {"cause": "cause"}, (memory_acts.SetSchema.TYPE,)
_PERSON_CHANGE = rdf.make_change_mapping("human", "name")
_AGENT_CHANGE = rdf.make_change_mapping("agent", "agent_id")

# fmt: off
for _entry_type in (
    # The ledger
    EntryType(ledger_config.Genesis, columns={}, rdf=rdf.describe_genesis, erasable=(),
              is_ledger_wide=True),
    EntryType(ledger_config.AdoptLedger, columns={}, rdf=None, erasable=(), is_ledger_wide=True,
              is_landmark=True),
    EntryType(ledger_config.RotateLedgerKey, columns={}, rdf=None, erasable=(),
              is_ledger_wide=True, is_landmark=True),
    EntryType(recovery.Recover, columns={}, rdf=rdf.describe_recovery, erasable=_REASON,
              is_ledger_wide=True, is_landmark=True),
    EntryType(ledger_config.CorrectClock, columns={}, rdf=None, erasable=_REASON,
              is_ledger_wide=True),
    EntryType(ledger_config.SetRecoveryKey, columns={}, rdf=None, erasable=(), is_ledger_wide=True),
    # People and agents
    EntryType(people.AddPerson, columns={}, rdf=rdf.describe_person, erasable=(),
              is_ledger_wide=True),
    EntryType(people.GrantRole, columns={}, rdf=_PERSON_CHANGE, erasable=(), is_ledger_wide=True),
    EntryType(people.RevokeRole, columns={}, rdf=_PERSON_CHANGE, erasable=(), is_ledger_wide=True),
    EntryType(people.ReplaceKey, columns={}, rdf=_PERSON_CHANGE, erasable=(), is_ledger_wide=True),
    EntryType(people.RotateKey, columns={}, rdf=_PERSON_CHANGE, erasable=(), is_ledger_wide=True),
    EntryType(people.RemovePerson, columns={}, rdf=_PERSON_CHANGE, erasable=(),
              is_ledger_wide=True, is_landmark=True),
    EntryType(agents.AddAgent, columns=_AGENT, rdf=rdf.describe_agent, erasable=()),
    EntryType(agents.RotateToken, columns=_AGENT, rdf=_AGENT_CHANGE, erasable=()),
    EntryType(agents.GrantAgent, columns=_AGENT, rdf=_AGENT_CHANGE, erasable=()),
    EntryType(agents.RevokeGrant, columns=_AGENT, rdf=_AGENT_CHANGE, erasable=()),
    EntryType(agents.RemoveAgent, columns=_AGENT, rdf=_AGENT_CHANGE, erasable=(), is_landmark=True),
    # Policy, records and mandates
    EntryType(policy.SetPolicy, columns={}, rdf=rdf.describe_policy, erasable=(),
              is_ledger_wide=True, is_landmark=True, repeats_triples=True),
    EntryType(records.SetRecords, columns={}, rdf=rdf.make_record_mapping("records"),
              erasable=("records",)),
    EntryType(records.RemoveRecords, columns={}, rdf=rdf.make_record_mapping("keys"),
              erasable=("keys",)),
    EntryType(mandates.IssueMandate,
              columns={"agent": "mandate.agent_id", "mandate": "mandate.id"},
              rdf=rdf.describe_mandate, erasable=("mandate.purpose",),
              dependencies=dependencies.iter_issue_dependencies),
    EntryType(mandates.RevokeMandate, columns={"mandate": "mandate_id"},
              rdf=rdf.make_change_mapping("mandate", "mandate_id"), erasable=_REASON,
              dependencies=dependencies.iter_mandate_dependencies, is_landmark=True),
    # Actions and review
    EntryType(Decision,
              columns=_AGENT | _HOLD | {"mandate": "mandate_id", "request": "request_id"},
              rdf=rdf.describe_decision,
              erasable=("request", "request_id", "detail", "record", "inherited_records"),
              dependencies=dependencies.iter_decision_dependencies),
    EntryType(Outcome,
              columns=_AGENT | {"permit": "permit", "request": "request_id", "status": "status"},
              rdf=rdf.describe_outcome, erasable=("request_id", "detail")),
    EntryType(Release, columns={"mandate": "mandate_id", "permit": "permit"},
              rdf=rdf.make_change_mapping("action", "permit"), erasable=("reason", "record"),
              dependencies=dependencies.iter_mandate_dependencies),
    EntryType(votes.Approve, columns=_HOLD, rdf=rdf.make_vote_mapping("Approval"),
              erasable=_REASON),
    EntryType(votes.Reject, columns=_HOLD, rdf=rdf.make_vote_mapping("Rejection"),
              erasable=_REASON),
    EntryType(votes.HoldReevaluation, columns=_HOLD, rdf=None, erasable=()),
    # Memory
    EntryType(memory_acts.SetSchema, columns={}, rdf=None, erasable=(), is_ledger_wide=True),
    EntryType(memory.Ingested, columns=_AGENT, rdf=None, erasable=("source",)),
    EntryType(memory_acts.ProposeItems, columns={}, rdf=None, erasable=("source",)),
    EntryType(memory.Revised, columns=_NODE | _HOLD, rdf=rdf.describe_revision,
              erasable=("key", "scope", "content", "notes"), bundled_types=_SCHEMAS),
    EntryType(memory.Held, columns=_NODE | _HOLD, rdf=rdf.describe_memory_hold,
              erasable=("key", "scope", "proposal"), bundled_types=_SCHEMAS),
    EntryType(memory.Blocked, columns=_NODE, rdf=None, erasable=("key", "scope", "findings"),
              bundled_types=_SCHEMAS),
    EntryType(memory.Contradicted, columns={}, rdf=rdf.describe_contradiction,
              erasable=("nodes", "claims", "detail")),
    EntryType(memory_acts.RecordAlias, columns=_HOLD, rdf=rdf.make_vote_mapping("Approval"),
              erasable=("reason", "target")),
    EntryType(memory_acts.UndoAlias, columns={}, rdf=None, erasable=("reason", "node")),
    EntryType(memory_acts.DismissContradiction, columns={},
              rdf=rdf.make_change_mapping("contradiction", "contradiction"), erasable=_REASON),
    EntryType(gaps.Promote, columns={}, rdf=None, erasable=(), is_ledger_wide=True),
    EntryType(gaps.MapGap, columns={}, rdf=None, erasable=(), is_ledger_wide=True),
    EntryType(gaps.DeclineGap, columns={}, rdf=None, erasable=_REASON, is_ledger_wide=True),
    # Integrations
    EntryType(integration_settings.SetIssuer, columns={}, rdf=None, erasable=(),
              is_ledger_wide=True, describe_state=_describe_issuers),
    EntryType(integration_settings.RemoveIssuer, columns={}, rdf=None, erasable=(),
              is_ledger_wide=True),
    EntryType(integration_settings.SetWebhook, columns={}, rdf=None, erasable=(),
              is_ledger_wide=True),
    EntryType(enrichment.Enrich, columns={}, rdf=rdf.describe_enrichment,
              erasable=("source", "triples"), repeats_triples=True),
):
    register_entry_type(_entry_type)
# fmt: on
