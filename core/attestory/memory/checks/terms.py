"""Check an item's terms against the vocabularies of its schema."""

from attestory.memory.batch import Fields, is_empty, to_text
from attestory.memory.checks.slugs import find_slug_problem
from attestory.memory.findings import Verdict
from attestory.memory.planned_item import PlannedItem
from attestory.memory.schema import Schema
from attestory.memory.state import Gap, MemoryState
from attestory.memory.vocabulary import Vocabulary
from attestory.parsing.input_files import format_suggestion


def check_terms(
    state: MemoryState, planned: PlannedItem, schema: Schema, fields: Fields
) -> tuple[Gap | None, bool]:
    """Replace each term in `fields` with its canonical form, in place.

    Return the gap that the item names, and whether a term is missing. The gap applies to the first
    field that has no term.
    """
    slug, gap, is_term_missing = to_text(planned.item.fields.get("unmapped_gap")), None, False
    for name, vocabulary_name in planned.kind.vocab_fields.items():
        vocabulary = schema.vocabularies[vocabulary_name]
        if not is_empty(fields.get(name)):
            fields[name] = (
                _resolve_term(planned, name, to_text(fields[name]), vocabulary) or fields[name]
            )
            continue
        fields.pop(name, None)
        if slug and gap is None:
            gap = Gap(schema.name, vocabulary_name, slug)
            if term := _find_gap_term(state, gap, vocabulary):
                fields[name] = term
                planned.add_finding(
                    "gap_resolved", Verdict.ALLOW, f"the gap {slug} is now the term {term}"
                )
        is_term_missing |= name not in fields
    if is_term_missing:
        if (slug or schema.require_gap_slug) and (
            problem := find_slug_problem(slug, planned.scope)
        ):
            planned.block_item("unmapped_gap_named", problem)
        gap_suffix = f", and names the gap {slug[:120]}" if gap else ""
        planned.require_approval(
            "unmapped_review", f"it has no term from the vocabulary{gap_suffix}"
        )
    elif planned.item.section == "unmapped_for_review" and gap is None:
        planned.require_approval("unmapped_review", "the writer requested review")
    return gap, is_term_missing


def _find_gap_term(state: MemoryState, gap: Gap, vocabulary: Vocabulary) -> str | None:
    verdict = state.gap_verdicts.get(gap)
    term = vocabulary.find_term(verdict.term) if verdict and verdict.term else None
    return term and vocabulary.get_successor(term)


def _resolve_term(
    planned: PlannedItem, name: str, value: str, vocabulary: Vocabulary
) -> str | None:
    """Return the term to store in the field `name`. If there is none, block the item."""
    if not value:
        planned.block_item("vocab_membership", f"{name} must be one term, not a list or a mapping")
        return None
    if (term := vocabulary.find_term(value)) is None:
        remediation = (
            format_suggestion(value, vocabulary.terms) or "; leave it out and name an unmapped_gap"
        )
        problem = f"{name} {value[:80]!r} is not in vocabulary {planned.kind.vocab_fields[name]}"
        planned.block_item("vocab_membership", problem + remediation)
        return None
    if term != value:
        message = f"{value!r} folded onto declared canonical term {term!r}"
        planned.add_finding("vocab_synonym_folded", Verdict.ALLOW, message)
    successor = vocabulary.get_successor(term)
    if vocabulary.terms[term].status == "deprecated":
        successor_suffix = f"; on approval it becomes {successor}" if successor != term else ""
        planned.require_approval("vocab_membership", f"{term} is deprecated{successor_suffix}")
    return successor
