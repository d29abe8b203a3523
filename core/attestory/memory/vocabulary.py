"""Parse and validate a controlled vocabulary file."""

import re
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from attestory.errors import BadInput
from attestory.parsing.input_files import convert_to_type, format_suggestion, parse_document

_SECTIONS = {"categories", "terms"}


class Term(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    definition: str | None = None
    synonyms: tuple[str, ...] = ()
    status: Literal["active", "deprecated"] = "active"
    replaced_by: str | None = None
    since: str | None = None
    promoted_from_gap: str | None = None


class Vocabulary(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    terms: dict[str, Term]
    categories: dict[str, str] = {}
    """For each term that has one, its category."""
    version: str | None = None

    @cached_property
    def _terms_by_synonym(self) -> dict[str, str]:
        return {synonym: name for name, term in self.terms.items() for synonym in term.synonyms}

    def find_term(self, value: str) -> str | None:
        return value if value in self.terms else self._terms_by_synonym.get(value)

    def get_successor(self, name: str) -> str:
        """Follow `replaced_by` from the term `name` and return the last term of the chain."""
        for _ in self.terms:
            term = self.terms[name]
            if term.status == "active" or term.replaced_by is None:
                break
            name = term.replaced_by
        return name

    def is_older_than(self, other: Vocabulary) -> bool:
        """Return whether the version is lower, or is equal but lacks a promoted term of `other`."""
        version, other_version = _parse_version(self.version), _parse_version(other.version)
        promoted = {name for name, term in other.terms.items() if term.promoted_from_gap}
        return version < other_version or (
            version == other_version and not promoted <= self.terms.keys()
        )

    @property
    def next_version(self) -> str:
        bumped, match_count = re.subn(
            r"\d+(?=\D*$)", lambda n: str(int(n[0]) + 1), self.version or "1"
        )
        return bumped if match_count else f"{self.version}.1"


def _parse_version(version: str | None) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,18}", version or "")]


def parse_vocabulary(text: str, source: str) -> Vocabulary:
    data = parse_document(text, source, parse_scalar=str)
    if not isinstance(data, dict):
        raise BadInput(f"{source}: write the terms under `terms:` or `categories:`")
    version = data.pop("version", None)
    data.pop("updated", None)
    groups: Any = {None: data}
    if data.keys() & _SECTIONS:
        if unknown := data.keys() - _SECTIONS:
            name = min(unknown)
            remediation = (
                format_suggestion(name, _SECTIONS) or "; indent it if it is a term, or remove it"
            )
            raise BadInput(f"{source}: unknown field {name}{remediation}")
        groups = data.get("categories") or {}
        groups = groups | {None: data.get("terms")} if isinstance(groups, dict) else {None: groups}
    terms: dict[str, Term] = {}
    categories = {}
    for category, members in groups.items():
        if not isinstance(members or {}, dict):
            raise BadInput(
                f"{source}: under {category or 'terms'}, write each as `term: definition`"
            )
        for name, spec in (members or {}).items():
            if name in terms:
                raise BadInput(f"{source}: the term {name} is defined twice; keep one")
            term_fields = spec if isinstance(spec, dict) else {"definition": spec}
            if "status" in term_fields:
                term_fields = term_fields | {"status": str(term_fields["status"]).lower()}
            terms[name] = convert_to_type(term_fields, Term, f"{source}: {name}")
            if category:
                categories[name] = category
    vocabulary = Vocabulary(terms, categories, None if version is None else str(version))
    if problems := _find_problems(vocabulary):
        raise BadInput(f"{source}: {'; '.join(problems)}")
    return vocabulary


def _find_problems(vocabulary: Vocabulary) -> list[str]:
    terms = vocabulary.terms
    problems = [] if terms else ["the vocabulary has no terms"]
    for name, term in terms.items():
        for synonym in term.synonyms:
            if vocabulary.find_term(synonym) != name:
                problems.append(
                    f"{synonym}, a synonym of {name}, cannot fold onto another term too"
                )
        if term.replaced_by is not None and term.replaced_by not in terms:
            problems.append(
                f"{name} is replaced by {term.replaced_by}, which is not a term in this vocabulary"
            )
    if not problems:
        successors = {name: terms[vocabulary.get_successor(name)] for name in terms}
        circular = [
            name
            for name, successor in successors.items()
            if successor.status != "active" and successor.replaced_by
        ]
        problems += [f"the replacements of {name} form a cycle" for name in circular[:1]]
    return problems
