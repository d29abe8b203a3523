"""Parse a sentence into its subject, its affirmed and negated terms, and its values."""

from functools import lru_cache
from typing import NamedTuple

from attestory.memory.conflicts import wordlists
from attestory.memory.conflicts.dates import DATE_WORDS, parse_date_at
from attestory.memory.conflicts.lexicon import is_inflected
from attestory.memory.conflicts.quantities import apply_bound, parse_quantity_at
from attestory.memory.conflicts.tokens import (
    TOKEN_PATTERN,
    Token,
    TokenRole,
    normalize_claim_text,
    parse_token,
)
from attestory.memory.conflicts.values import Value

MAX_CLAIM_LENGTH = 2_000  # characters parsed; a claim is a sentence or a few

_END_TOKEN = parse_token(".")


class Negation(NamedTuple):
    cue: str
    terms: list[str]


class ParsedClaim(NamedTuple):
    terms: dict[str, Token]  # content words by stem, in order
    subject: tuple[str, ...]
    names: tuple[str, ...]  # capitalised terms, and labels such as the 7 of "server 7"
    negated_terms: tuple[str, ...]  # terms that are never affirmed
    negations: tuple[Negation, ...]
    exclusion: Negation | None  # the terms after "only", which excludes the alternatives
    conjoined_terms: tuple[str, ...]  # terms on either side of "and"
    values: tuple[Value, ...]
    is_passive: bool


@lru_cache(maxsize=1024)
def parse_claim(text: str) -> ParsedClaim:
    return _ClaimParser(normalize_claim_text(text[:MAX_CLAIM_LENGTH])).parse()


class _ClaimParser:
    """A single-pass parser. A negation applies until its clause ends or a second one cancels it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.terms: dict[str, Token] = {}
        self.term_sequence: list[str] = []
        self.subject: list[str] = []
        self.names: list[str] = []
        self.conjoined_terms: list[str] = []
        self.affirmed_terms: set[str] = set()
        self.negations: list[Negation] = []
        self.values: list[tuple[Value, int]] = []
        self.open_negation: Negation | None = None
        self.exclusion: Negation | None = None
        self.in_subject = True
        self.in_leading_phrase = self.in_exclusion = self.is_hedged = self.is_passive = (
            self.has_auxiliary
        ) = False

    def parse(self) -> ParsedClaim:
        matches = list(TOKEN_PATTERN.finditer(self.text))
        tokens = [_END_TOKEN, *[parse_token(match[0]) for match in matches], _END_TOKEN]
        self.in_leading_phrase = _has_leading_phrase(tokens)
        self.in_subject = not self.in_leading_phrase
        resume_index = 0
        for match, previous_token, token, next_token in zip(
            matches, tokens, tokens[1:], tokens[2:], strict=False
        ):
            if match.start() < resume_index:
                continue
            if _is_in_title(previous_token, token) and self.subject:
                if token.role is TokenRole.VALUE or token.text == "A":
                    self._consume_term(previous_token, token)
            elif next_token.word == "that" and token.word in ("true", "case", "false", "untrue"):
                self._consume_that_clause(previous_token, token, next_token)
                resume_index = match.end() + len(" that")
            elif token.role is TokenRole.VALUE:
                resume_index = self._consume_value(match.start(), previous_token, token)
            elif _is_negation(token, next_token):
                self._consume_negation(previous_token, token, next_token)
            elif token.role is TokenRole.TERM or _is_content_word(
                previous_token, token, next_token
            ):
                self._consume_term(previous_token, token)
            else:
                self._consume_function_word(previous_token, token, next_token)
        return self._build_claim()

    def _consume_that_clause(self, previous_token: Token, token: Token, next_token: Token) -> None:
        """Consume "true that" or "false that". The claim itself follows."""
        if _is_negation(token, next_token):
            self._consume_negation(previous_token, token, next_token)
        self.in_subject = not self.subject

    def _consume_term(self, previous_token: Token, token: Token) -> None:
        if self.is_hedged or (token.word == "longer" and previous_token.word == "no"):
            return
        term = token.term
        is_name = not token.text[0].islower() or not token.word.isalpha()
        if self.in_subject:
            # A verb ends the subject: the first plain word after a name, or an inflected one.
            may_be_verb = not is_name and bool(self.subject)
            if may_be_verb and (self.subject[-1] in self.names or is_inflected(token.word)):
                self.in_subject = False
            else:
                self.subject.append(term)
        self.terms.setdefault(term, token)
        self.term_sequence.append(term)
        if is_name:
            self.names.append(term)
        if previous_token.role is TokenRole.AND:
            self.conjoined_terms += self.term_sequence[-2:]
        if self.open_negation and not (self.in_subject and is_name):
            self.open_negation.terms.append(term)
        else:
            self.affirmed_terms.add(term)
        if self.exclusion and self.in_exclusion:
            self.exclusion.terms.append(term)

    def _consume_negation(self, previous_token: Token, token: Token, next_token: Token) -> None:
        self.in_subject &= not self.subject
        if next_token.word in wordlists.NOT_NEGATED or (previous_token.word, token.word) == (
            "or",
            "not",
        ):
            return
        if self.open_negation and token.word not in ("nor", "neither"):
            self.affirmed_terms.update(self.negations.pop().terms)
            self.open_negation = None
        else:
            cue = (
                token.text
                if token.role is TokenRole.NEGATION
                else f"{token.text} {next_token.text}"
            )
            self.open_negation = Negation(cue, [])
            self.negations.append(self.open_negation)

    def _consume_function_word(
        self, previous_token: Token, token: Token, next_token: Token
    ) -> None:
        role = token.role
        if self.subject or role in (TokenRole.PRONOUN, TokenRole.AUXILIARY) or "'" in token.text:
            self.in_subject = False
        self.has_auxiliary |= role is TokenRole.AUXILIARY
        self.is_passive |= token.word == "by"
        if role is TokenRole.BREAK:
            if self.in_leading_phrase and token.word == ",":
                self.in_leading_phrase, self.in_subject = False, True
            self.open_negation = None
            self.in_exclusion = self.is_hedged = False
        elif role is TokenRole.AND and (
            next_token.role is not TokenRole.TERM or is_inflected(next_token.word)
        ):
            self.open_negation = None
        elif role is TokenRole.HEDGE:
            self.is_hedged = True
        elif (
            role is TokenRole.EXCLUSIVE
            and previous_token.word not in ("the", "not")
            and not self.open_negation
        ):
            self.exclusion = Negation(
                token.text, self.term_sequence[-1:] if next_token.role is TokenRole.BREAK else []
            )
            self.in_exclusion = True

    def _consume_value(self, start: int, previous_token: Token, token: Token) -> int:
        """Consume the value at index `start`, and return its end index."""
        value = parse_date_at(self.text, start) or parse_quantity_at(self.text, start)
        if value is None:
            self._consume_term(previous_token, token)
            return start
        end = start + len(value.text)
        next_match = TOKEN_PATTERN.match(self.text, end + 1)
        next_token = parse_token(next_match[0]) if next_match else _END_TOKEN
        if value.text.isdigit() and self._is_label(start, previous_token, next_token, value):
            self._consume_term(previous_token, token)
            return end
        if value.unit == "date" and value.text.isdigit() and _is_amount(previous_token, next_token):
            value = parse_quantity_at(self.text, start) or value
        if not value.unit and next_token.role is TokenRole.TERM:
            value = value._replace(unit=f"{next_token.term} count")
        if token.word == "one" and next_token.word == "of":
            return end
        if token.word == "zero" and next_token.role is TokenRole.TERM:
            self._consume_negation(
                previous_token, token._replace(role=TokenRole.NEGATION), next_token
            )
        elif not self.is_hedged:
            is_before_verb = not self.has_auxiliary and self.term_sequence == self.subject
            value = apply_bound(value, self.text[max(0, start - 16) : start])
            self.values.append(
                (
                    value._replace(
                        is_negated=bool(self.open_negation), is_before_verb=is_before_verb
                    ),
                    len(self.term_sequence),
                )
            )
        return end

    def _is_label(self, start: int, previous_token: Token, next_token: Token, value: Value) -> bool:
        """Return whether a number is an identifier ("server 7", "#7"), not a count ("has 7")."""
        if self.text[start - 1 : start] == "#":
            return True
        if previous_token.role is not TokenRole.TERM or is_inflected(previous_token.word):
            return False
        return self.in_subject or not (value.unit or _is_count(previous_token, next_token))

    def _build_claim(self) -> ParsedClaim:
        order = self.term_sequence
        return ParsedClaim(
            self.terms,
            tuple(self.subject),
            tuple(self.names),
            tuple([term for term in self.terms if term not in self.affirmed_terms]),
            tuple([denial for denial in self.negations if denial.terms]),
            self.exclusion,
            tuple(self.conjoined_terms),
            tuple(
                [
                    v._replace(context_terms=tuple(order[max(0, n - 3) : n + 3]))
                    for v, n in self.values
                ]
            ),
            self.is_passive,
        )


def _has_leading_phrase(tokens: list[Token]) -> bool:
    """Whether a phrase comes before the subject: "In March, ...", "Founded by Dana, ..."."""
    first = tokens[1]
    is_leading = first.role is TokenRole.PREPOSITION or first.word in ("after", "before", "despite")
    is_leading = is_leading or (
        first.word.endswith(("ed", "ing")) and tokens[2].role is TokenRole.PREPOSITION
    )
    return is_leading and any(token.word == "," for token in tokens)


def _is_in_title(previous_token: Token, token: Token) -> bool:
    """Whether a function word is part of a name: the "Over" of "Bridge Over Water"."""
    if token.role is TokenRole.TERM or not (token.text.istitle() and previous_token.text.istitle()):
        return False
    return token.word not in DATE_WORDS


def _is_negation(token: Token, next_token: Token) -> bool:
    if token.role is TokenRole.NEGATION:  # but not the "Never" of a title, nor "No. 5"
        return not (token.text.istitle() and next_token.text.istitle() and token.word != "neither")
    return wordlists.NEGATING_PHRASES.get(token.word) == next_token.word or (
        token.word in wordlists.NEGATING_BEFORE_ING and next_token.word.endswith("ing")
    )


def _is_content_word(previous_token: Token, token: Token, next_token: Token) -> bool:
    """Whether a function word is a content word here: "plan A", "the flag is on"."""
    if token.text == "A":
        return previous_token.role is TokenRole.TERM
    return token.word in ("on", "in") and next_token.role is TokenRole.BREAK


def _is_amount(previous_token: Token, next_token: Token) -> bool:
    """Return whether a number in the year range is an amount: "the cap is 2000"."""
    is_stated = previous_token.role is TokenRole.AUXILIARY or previous_token.word in (
        "at",
        "to",
        ":",
    )
    return is_stated or _is_count(previous_token, next_token)


def _is_count(previous_token: Token, next_token: Token) -> bool:
    """Whether a number counts something: "has 2000 seats"."""
    is_plural = (
        next_token.role is TokenRole.TERM
        and next_token.text.islower()
        and next_token.word.endswith("s")
    )
    return is_plural and previous_token.word not in ("in", "since", "the", "a")
