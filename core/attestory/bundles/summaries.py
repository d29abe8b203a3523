"""The text that bundle format 1 shows for an entry, an amount and a time. Never reword it.

Verification renders a stored bundle's report and table again, so their text must not follow the
display wording of `format_summary()`, `format_amount()` or the installed ISO 4217 table. A new
entry type needs nothing here: it is shown as its fields.
"""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from attestory.authority.statement import SignedStatement
from attestory.bundles.model import Manifest
from attestory.ledger.entry import Entry

# The currency exponents other than 2, for a manifest without and with `iso4217`.
_BASE_EXPONENTS = frozendict(
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW"), 0),
    **dict.fromkeys(("PYG", "RWF", "UGX", "VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
)
_ISO4217_EXPONENTS = frozendict(_BASE_EXPONENTS, CLF=4, UYI=0, UYW=4)

_TEMPLATES = {
    "genesis": "{owner} started the ledger {name}",
    "ledger.adopt": "adopted this copy of the ledger, under a new key",
    "ledger.rotate": "replaced the ledger's key",
    "ledger.recover": "carried on under a new origin, with all authority void: {reason}",
    "clock.correct": "corrected the clock: {reason}",
    "recovery.set": "set the recovery key",
    "person.grant": "granted {role} to {name}",
    "person.revoke": "took {role} from {name}",
    "person.rekey": "replaced the key of {name}",
    "person.rotate": "moved to a new key",
    "person.remove": "removed {name}",
    "agent.add": "added the agent {agent_id}",
    "agent.rotate": "replaced the token of {agent_id}",
    "agent.grant": "granted {grant} to {agent_id}",
    "agent.revoke": "took {grant} from {agent_id}",
    "agent.remove": "removed the agent {agent_id}",
    "policy.set": "set the policy {policy.id}",
    "budget.release": "released the budget of entry {permit}: {reason}",
    "schema.set": "set the schema {files.schema.name}",
    "memory.contradiction": "{nodes[0].id} and {nodes[1].id} disagree ({detector})",
    "hold.alias": "made hold {hold} an alias of {target}: {reason}",
    "alias.undo": "undid the alias {node.id}: {reason}",
    "contradiction.dismiss": "found no conflict in contradiction {contradiction}: {reason}",
    "gap.promote": "promoted the gap {gap.slug} to {term} (version {vocabulary.version})",
    "gap.map": "mapped the gap {gap.slug} to {term}",
    "gap.decline": "declined the gap {gap.slug}: {reason}",
    "issuer.set": "trusted the JWTs of {name}",
    "issuer.remove": "stopped trusting the JWTs of {name}",
}
_REVISION_VERBS = {
    "create": "remembered",
    "create_unmapped": "remembered, with no term,",
    "supersede": "superseded",
    "retract": "retracted",
}


def format_report_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(" ", "seconds").replace("+00:00", "Z")


def summarize_entry(entry: Entry[Any], manifest: Manifest) -> str:
    if not isinstance(entry.body, SignedStatement):
        return _summarize_payload(entry.type, entry.body, manifest)
    statement = entry.body.parsed
    return f"{statement.signer} {_summarize_payload(entry.type, statement.act, manifest)}"


def _format_amount(prefix: str, cents: int | None, currency: str | None, manifest: Manifest) -> str:
    if not cents:
        return ""
    exponents = _ISO4217_EXPONENTS if manifest.iso4217 else _BASE_EXPONENTS
    decimals = exponents.get((currency or "").upper(), 2)
    return prefix + f"{currency or ''} {Decimal(cents).scaleb(-decimals):,.{decimals}f}".strip()


def _format_suffix(prefix: str, text: str | None) -> str:
    return prefix + text if text else ""


def _summarize_payload(entry_type: str, body: Any, manifest: Manifest) -> str:
    if template := _TEMPLATES.get(entry_type):
        return template.format_map(msgspec.structs.asdict(body))
    match entry_type:
        case "decision":
            amount = _format_amount(" ", body.amount_cents, body.currency, manifest)
            text = f"{body.action or '(no action)'}{amount}"
        case "outcome":
            text = f"{body.request_id}: {body.status}{_format_suffix(': ', body.detail)}"
        case "person.add":
            tenants = f", for {', '.join(body.tenants)}" if body.tenants else ""
            text = f"added {body.name} ({', '.join(body.roles) or 'no roles'}){tenants}"
        case "records.set":
            text = f"set {_summarize_records(body.type, [*body.records])}"
        case "records.remove":
            text = f"removed {_summarize_records(body.type, [*body.keys])}"
        case "mandate.issue":
            mandate = body.mandate
            limit = _format_amount(" up to ", mandate.max_amount_cents, mandate.currency, manifest)
            actions = ", ".join(mandate.actions)
            text = f"issued {mandate.id}: {actions}{limit}, to {mandate.agent_id}"
        case "mandate.revoke":
            text = f"revoked {body.mandate_id}{_format_suffix(': ', body.reason)}"
        case "hold.approve" | "hold.reject":
            verb = "approved" if entry_type == "hold.approve" else "rejected"
            note = " (their own, as the only eligible person)" if body.alone else ""
            text = f"{verb} hold {body.hold}{note}: {body.reason}"
        case "hold.rejudged":
            outcome = _format_suffix("closed: ", body.closed) or "it needs new votes"
            text = f"stale hold {body.hold} was judged again; {outcome}"
        case "memory.ingest" | "memory.propose":
            agent = f"{body.agent_id} " if entry_type == "memory.ingest" else ""
            text = (
                f"{agent}proposed {body.items:,} item{'s' * (body.items != 1)} from {body.source}"
            )
        case "memory.revision":
            number = f", revision {body.revision}" if body.revision > 1 else ""
            text = f"{_REVISION_VERBS[body.action]} {body.kind}:{body.key}{number}"
        case "memory.held":
            rules = ", ".join(need.rule for need in body.needs) or "it waits for a held node"
            text = f"held {body.kind}:{body.key}: {rules}"
        case "memory.blocked":
            checks = ", ".join(finding.check for finding in body.findings)
            text = f"blocked {body.kind}:{body.key}: {checks}"
        case "webhook.set":
            text = _format_suffix("pointed the webhook at ", body.host) or "turned the webhook off"
        case "graph.enrich":
            text = f"proposed {body.triple_count:,} triples for the graph, from {body.source}"
        case _:
            text = f"{entry_type} {msgspec.json.encode(body, order='sorted').decode()}"
    return text


def _summarize_records(record_type: str, keys: list[str]) -> str:
    if len(keys) == 1:
        return f"the {record_type} record {keys[0]}"
    return f"{len(keys):,} {record_type} records"
