"""Render the HTML report of bundle format 1. Verification compares its bytes: never reword it."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from attestory.authority.mandates import IssueMandate, RevokeMandate
from attestory.authority.recovery import Recover
from attestory.authority.statement import compute_digest
from attestory.bundles.escaping import Html, join_html, render_tag
from attestory.bundles.model import Bundle, Manifest
from attestory.bundles.summaries import format_report_time, summarize_entry
from attestory.gate.decision import Consulted, Decision
from attestory.gate.outcomes import Outcome
from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.entry import Body, Entry
from attestory.policy.policy import SetPolicy
from attestory.policy.records import SetRecords
from attestory.state.registry import get_payload

MAX_CARDS = 200
MAX_ROWS = 5000
MAX_TEXT_LENGTH = 4000

_VERDICTS = {"PERMIT": ("✓", "permitted"), "DENY": ("✗", "denied"), "HOLD": ("◆", "held")}
_NEWLINE = Html("\n")

Entries = Mapping[int, Entry[Body]]


def render_report(bundle: Bundle, entries: Entries) -> str:
    manifest, checkpoint = bundle.manifest, Checkpoint.parse_unchecked(bundle.note)
    matching_seqs = set(manifest.matches)
    matching = [entry for seq, entry in entries.items() if seq in matching_seqs]
    supporting = [entry for seq, entry in entries.items() if seq not in matching_seqs]
    receipts: list[Entry[Any]] = [entry for entry in matching if isinstance(entry.body, Decision)]
    verdicts, renderer = (
        Counter(entry.body.decision for entry in receipts),
        _ReceiptRenderer(entries, manifest),
    )
    counts = [
        (len(matching), "matching", ""),
        *((verdicts[name], label, name.lower()) for name, (_, label) in _VERDICTS.items()),
        (len(supporting), "supporting", ""),
    ]
    root, times = b64encode(checkpoint.root).decode(), [entry.time for entry in matching]
    facts = [
        ("Filter", render_tag("code", manifest.filter) if manifest.filter else "none"),
        (
            "Period",
            f"{format_report_time(min(times))} to {format_report_time(max(times))}"
            if times
            else None,
        ),
        ("As of", f"entry #{manifest.through}"),
        ("Checkpoint", join_html(f"{checkpoint.size:,} entries, root ", render_tag("code", root))),
        ("Ledger's key", render_tag("code", bundle.log_key)),
    ]
    sections = [
        *_render_section(
            "Verdicts",
            [renderer.render_card(receipt) for receipt in receipts[:MAX_CARDS]],
            len(receipts),
        ),
        *_render_entry_table("Matching entries", matching, manifest),
        *_render_entry_table("What they rest on, and what followed", supporting, manifest),
    ]
    page = Template((files(__package__) / "report.html").read_text("utf-8"))
    return page.substitute(
        name=join_html(getattr(entries[0].body, "name", checkpoint.origin)),
        facts=_render_facts(facts),
        counts=join_html(
            *(
                render_tag("section", render_tag("b", f"{count:,}"), caption, class_=css_class)
                for count, caption, css_class in counts
            )
        ),
        sections=_join_lines(sections),
    )


def _join_lines(parts: Iterable[object]) -> Html:
    return join_html(*(piece for part in parts for piece in (part, _NEWLINE)))


def _render_facts(pairs: Iterable[tuple[str, object]]) -> Html:
    return render_tag(
        "dl",
        *(
            join_html(render_tag("dt", name), render_tag("dd", value))
            for name, value in pairs
            if value
        ),
    )


def _truncate_text(text: str) -> str:
    return (
        text
        if len(text) <= MAX_TEXT_LENGTH
        else f"{text[:MAX_TEXT_LENGTH]}… (whole in evidence.jsonl)"
    )


def _render_details(title: str, text: str) -> Html:
    return render_tag(
        "details",
        render_tag("summary", title),
        render_tag("pre", _join_lines(_truncate_text(text).split("\n"))),
    )


def _render_link(seq: int) -> Html:
    return render_tag("a", f"#{seq}", href=f"#e{seq}")


def _render_verdict(receipt: Decision) -> Html:
    shape = _VERDICTS.get(receipt.decision, "?")[0]
    return render_tag(
        "span", f"{shape} {receipt.decision}", class_=f"verdict {_get_css_class(receipt)}"
    )


def _get_css_class(receipt: Decision) -> str:
    return receipt.decision.lower() if receipt.decision in _VERDICTS else ""


def _render_section(
    title: str, parts: list[Html], total: int, max_count: int = MAX_CARDS
) -> Iterator[Html]:
    if total:
        yield render_tag("h2", title)
        if total > max_count:
            truncation_note = f"The first {max_count:,} of {total:,}. entries.csv lists them all."
            yield render_tag("p", truncation_note, class_="muted")
        yield from parts


def _render_entry_table(
    title: str, entries: list[Entry[Body]], manifest: Manifest
) -> Iterator[Html]:
    header_row = render_tag(
        "tr", *(render_tag("th", name, class_="name") for name in ("Entry", "Time", "Type", "What"))
    )
    rows = (_render_row(entry, manifest) for entry in entries[:MAX_ROWS])
    table = render_tag("table", header_row, _join_lines(rows))
    return _render_section(title, [table], len(entries), MAX_ROWS)


def _render_row(entry: Entry[Body], manifest: Manifest) -> Html:
    body, act = entry.body, get_payload(entry)
    description: list[object] = [_truncate_text(summarize_entry(entry, manifest))]
    if isinstance(body, Decision):
        description = [
            _render_verdict(body),
            " ",
            *description,
            " ",
            render_tag("span", body.reason, class_="muted"),
        ]
    elif isinstance(act, SetPolicy):
        description.append(_render_details("Its rules", act.policy.rules))
    elif isinstance(act, IssueMandate):
        description.append(_render_details("Its terms", _format_json(act.mandate)))
    return render_tag(
        "tr",
        render_tag("td", _render_link(entry.seq)),
        render_tag("td", render_tag("time", format_report_time(entry.time))),
        render_tag("td", entry.type, class_="name"),
        render_tag("td", *description),
        id=f"e{entry.seq}",
    )


def _format_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


class _ReceiptRenderer:
    """Renders receipts with the bundle entries that they refer to or that refer to them."""

    def __init__(self, entries: Entries, manifest: Manifest) -> None:
        self._entries, self._manifest = entries, manifest
        self._seqs_by_key = defaultdict[tuple[str, object], list[int]](list)
        self._recovery_seqs: list[int] = []
        for seq, entry in entries.items():
            act = get_payload(entry)
            if isinstance(act, IssueMandate):
                self._seqs_by_key["mandate", compute_digest(act.mandate)].append(seq)
            elif isinstance(act, RevokeMandate):
                self._seqs_by_key["revocation", act.mandate_id].append(seq)
            elif isinstance(act, Recover):
                self._recovery_seqs.append(seq)
            elif isinstance(act, SetPolicy):
                self._seqs_by_key["policy", compute_digest(act.policy)].append(seq)
            elif not isinstance(act, Decision):
                for name in ("hold", "permit"):
                    self._seqs_by_key[name, getattr(act, name, None)].append(seq)

    def render_card(self, entry: Entry[Decision]) -> Html:
        receipt, seq = entry.body, entry.seq
        policy = self._get_seqs("policy", receipt.policy_sha256)
        issues = self._get_seqs("mandate", receipt.mandate_sha256)
        recovery_seqs = [
            other_seq for other_seq in self._recovery_seqs if issues and other_seq > issues[0]
        ][:1]
        revocations = [*self._get_seqs("revocation", receipt.mandate_id), *recovery_seqs]
        later = [
            *(other_seq for other_seq in revocations if other_seq > seq),
            *self._get_seqs("permit", seq),
        ]
        outcomes = [
            other_seq for other_seq in later if isinstance(self._entries[other_seq].body, Outcome)
        ]
        votes = self._get_seqs("hold", receipt.hold)
        facts = [
            ("Reason", ": ".join(filter(None, (receipt.reason, receipt.detail)))),
            ("Agent", receipt.agent_id or "not known"),
            ("Issuer", receipt.human_id),
            ("Mandate", self._render_summaries(issues)),
            (
                "Revoked before",
                self._render_summaries(other_seq for other_seq in revocations if other_seq < seq),
            ),
            (
                "Policy",
                self._render_summaries([other_seq for other_seq in policy if other_seq < seq][-1:]),
            ),
            ("Record", self._render_record(receipt.record)),
            *(("Record", self._render_record(record)) for record in receipt.inherited_records),
            ("Controls", ", ".join(receipt.controls)),
            ("Review", self._render_summaries(other_seq for other_seq in votes if other_seq < seq)),
            ("Agent's word", self._render_summaries(outcomes)),
            (
                "Afterwards",
                self._render_summaries(
                    other_seq
                    for other_seq in [*votes, *later]
                    if other_seq > seq and other_seq not in outcomes
                ),
            ),
        ]
        header = render_tag(
            "header",
            _render_verdict(receipt),
            render_tag("h3", summarize_entry(entry, self._manifest)),
            render_tag("code", receipt.request_id),
            render_tag(
                "span", _render_link(seq), " ", render_tag("time", format_report_time(entry.time))
            ),
        )
        request = _render_details(
            "The request, as the agent wrote it", _format_json(receipt.request)
        )
        return render_tag(
            "article", header, _render_facts(facts), request, class_=_get_css_class(receipt)
        )

    def _get_seqs(self, kind: str, name: object) -> list[int]:
        return [] if name is None else self._seqs_by_key.get((kind, name), [])

    def _render_summaries(self, seqs: Iterable[int]) -> Html:
        summaries = (
            (seq, summarize_entry(self._entries[seq], self._manifest)) for seq in sorted(seqs)
        )
        return join_html(
            *(
                render_tag("div", _truncate_text(summary), " ", _render_link(seq))
                for seq, summary in summaries
            )
        )

    def _render_record(self, consulted: Consulted | None) -> Html | None:
        if consulted is None:
            return None
        if consulted.version is None:
            return join_html(f"there was no {consulted.type} record {consulted.key}")
        act = (
            get_payload(self._entries[consulted.version])
            if consulted.version in self._entries
            else None
        )
        fields = act.records.get(consulted.key) if isinstance(act, SetRecords) else None
        details = _render_details("As it was then", _format_json(fields)) if fields else None
        return join_html(
            f"{consulted.type} {consulted.key} ", _render_link(consulted.version), details
        )
