"""Verification report types, and the only code that derives the three trust states."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from attestory.ledger.checkpoint import Checkpoint, get_first_signer

TrustState = Literal["verified", "unverified", "invalidated"]
Aspect = Literal["integrity", "completeness", "views"]
Relation = Literal[
    "equal", "grown", "truncated", "forked", "replaced", "unknown", "lost", "unreached"
]

EXIT_CODES: dict[TrustState, int] = {"verified": 0, "unverified": 4, "invalidated": 5}


class Fault(Struct, frozen=True):
    """A problem with entries `seq` to `through`, inclusive."""

    aspect: Aspect
    seq: int
    through: int
    problem: str
    expected: str | None = None
    found: str | None = None


def overlaps_faults(faults: Iterable[Fault], first_seq: int, last_seq: int) -> bool:
    return any(fault.seq <= last_seq and fault.through >= first_seq for fault in faults)


def merge_faults(faults: Iterable[Fault]) -> list[Fault]:
    """Sort `faults`, and merge adjacent ranges that have the same problem."""
    ranges: list[Fault] = []
    for fault in sorted(faults, key=lambda fault: fault.seq):
        last = ranges[-1] if ranges else None
        if last and last.problem == fault.problem and last.through + 1 >= fault.seq:
            ranges[-1] = replace(last, through=max(last.through, fault.through))
        else:
            ranges.append(fault)
    return ranges


def parse_checkpoint_size(note: str) -> int:
    return Checkpoint.parse_unchecked(note).size


class Evidence(Struct, frozen=True):
    """A checkpoint stored outside the workspace."""

    source: str
    note: str
    same_machine: bool = False
    first_entry: str | None = None
    earlier: tuple[str, ...] = ()
    """Other checkpoints from the same source, which a later one must not hide."""
    witnessed: int | None = None
    """If a witness refused to cosign `note`, the size that it reported."""
    unreached: str | None = None
    """Why the anchor was unreachable. If set, `note` is empty."""

    @classmethod
    def from_notes(cls, source: str, notes: Sequence[str], same_machine: bool = False) -> Evidence:
        *earlier, latest = sorted(notes, key=parse_checkpoint_size)
        return cls(source, latest, same_machine, earlier=tuple(earlier))

    @property
    def notes(self) -> tuple[str, ...]:
        return () if self.unreached else (self.note, *reversed(self.earlier))

    @property
    def latest_sizes(self) -> set[int]:
        """The size of the latest checkpoint of each key, by its unverified first signature."""
        return {
            *{
                get_first_signer(note): parse_checkpoint_size(note) for note in reversed(self.notes)
            }.values()
        }

    @property
    def latest_by_origin(self) -> dict[str, str]:
        """The latest checkpoint of each origin. After a loss, the old origin's may be larger."""
        return {Checkpoint.parse_unchecked(note).origin: note for note in reversed(self.notes)}


class Comparison(Struct, frozen=True):
    """The ledger's relation to one piece of evidence."""

    source: str
    size: int
    relation: Relation
    same_machine: bool
    detail: str | None = None


class Finding(Struct, frozen=True):
    state: TrustState
    summary: str


class Report(Struct, frozen=True):
    state: TrustState
    entries: int
    integrity: Finding
    completeness: Finding
    views: Finding
    faults: list[Fault]
    comparisons: list[Comparison]
    last_good_checkpoint: int
    """The size of the last checkpoint before the first fault."""
    anchored: int
    """How many entries a checkpoint from outside this machine covers."""
    only_by_given: bool = False
    """Only evidence from the caller shows the fault, so the gate keeps running."""

    @property
    def ledger_state(self) -> TrustState:
        """The trust state without the views, which no decision depends on."""
        return _get_worst_state(self.integrity, self.completeness)

    def with_provided_evidence(self, provided: Sequence[Evidence], local_report: Report) -> Report:
        """Adjust the report for a caller who supplied the evidence in `provided`.

        `local_report` is against only the workspace's own evidence. The workspace's pin does not
        verify the ledger for a caller whose checkpoint covers a lost history.
        """
        report = replace(
            self, only_by_given=self.ledger_state == "invalidated" != local_report.ledger_state
        )
        sources = {evidence.source for evidence in provided}
        matched = [c for c in self.comparisons if c.source in sources]
        if self.ledger_state != "verified" or {c.relation for c in matched} != {"lost"}:
            return report
        unverified_reason = (
            f"{self.completeness.summary}; but {matched[0].source} covers entries that were given "
            "up. If you accept that, give a checkpoint from after it"
        )
        return replace(
            report, state="unverified", completeness=Finding("unverified", unverified_reason)
        )

    def with_views(self, faults: list[Fault], unverified_reason: str | None) -> Report:
        """Add the result of checking the views. An `unverified_reason` does not lower the state.

        Views that differ from a corrupt log may be correct, so they get no faults.
        """
        if self.ledger_state == "invalidated":
            faults, unverified_reason = [], "not compared, since the log itself is damaged"
        return replace(
            self,
            state="invalidated" if faults else self.ledger_state,
            views=_build_finding("views", faults, unverified_reason, "every row matches the log"),
            faults=[fault for fault in self.faults if fault.aspect != "views"] + faults,
        )


def _get_worst_state(*findings: Finding) -> TrustState:
    return max((finding.state for finding in findings), key=EXIT_CODES.__getitem__)


def _build_finding(
    aspect: Aspect, faults: list[Fault], unverified_reason: str | None, verified_summary: str
) -> Finding:
    if aspect_faults := [fault for fault in faults if fault.aspect == aspect]:
        suffix = f" (and {len(aspect_faults) - 1:,} more)" if aspect_faults[1:] else ""
        return Finding(
            "invalidated", f"#{aspect_faults[0].seq}: {aspect_faults[0].problem}{suffix}"
        )
    return (
        Finding("unverified", unverified_reason)
        if unverified_reason
        else Finding("verified", verified_summary)
    )


def make_report(
    *,
    entries: int,
    faults: list[Fault],
    comparisons: list[Comparison],
    last_good_checkpoint: int,
    integrity_unverified_reason: str | None = None,
    losses: Sequence[str] = (),
) -> Report:
    """Derive the trust states. `integrity_unverified_reason` says why integrity is unchecked."""
    extended = [c for c in comparisons if c.relation in ("equal", "grown")]
    unverified_reason, verified_summary = (
        None,
        "; ".join([*losses, *(_describe_extension(c, entries) for c in extended)]),
    )
    if unreached := [c for c in comparisons if c.relation == "unreached"]:
        unverified_reason = "; ".join(f"could not read {c.source}: {c.detail}" for c in unreached)
    elif not comparisons:
        unverified_reason = "no pin or checkpoint attests this copy; give a checkpoint, or adopt it"
    elif any(c.relation not in ("equal", "grown", "lost") for c in comparisons):
        unverified_reason = "damage prevents a comparison with the checkpoint"
    elif not extended:
        unverified_reason = "; ".join(
            [*losses, "if you accept that, give a checkpoint from after it"]
        )
    integrity = _build_finding(
        "integrity", faults, integrity_unverified_reason, "every entry is as it was signed"
    )
    completeness = _build_finding("completeness", faults, unverified_reason, verified_summary)
    return Report(
        state=_get_worst_state(integrity, completeness),
        entries=entries,
        integrity=integrity,
        completeness=completeness,
        views=Finding("unverified", "not checked"),
        faults=faults,
        comparisons=comparisons,
        last_good_checkpoint=last_good_checkpoint,
        anchored=max((c.size for c in extended if not c.same_machine), default=0),
    )


def _describe_extension(comparison: Comparison, entry_count: int) -> str:
    added_count = entry_count - comparison.size
    description = f"grown by {added_count:,} since" if added_count else "matches"
    caveat = " (evidence on the same machine only)" if comparison.same_machine else ""
    return f"{description} {comparison.source}{caveat}"
