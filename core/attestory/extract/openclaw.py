"""Import an OpenClaw workspace: select its memory files and parse its wiki pages."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from attestory.errors import BadInput
from attestory.extract.documents import Document
from attestory.extract.mentions import (
    ClaimMention,
    EntityMention,
    Mention,
    RelationMention,
    SourceLocation,
    normalize_whitespace,
)
from attestory.extract.terms import ExtractionTerms
from attestory.memory.batch import to_text
from attestory.memory.state import to_list
from attestory.parsing.input_files import parse_document

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?\n)---[ \t]*$", re.S | re.M)
_WIKI_FIELD = re.compile(r"^(pageType|entityType|claims|relationships) *:", re.M)
# Matched against raw text, so that it also holds where the front matter is broken or embedded.
_PRIVACY_MARK = re.compile(
    r"""privacyTier["']?\s*:(?!\s*["']?public["']?[^\S\n]*([,}#]|$))"""
    r"""|^(provenanceMode|sourceType)\s*:\s*["']?(memory-)?unsafe-local""",
    re.M | re.I,
)
# Where YAML requires an ASCII space: in an indent, and after a dash or a field's name.
_STRUCTURAL_WHITESPACE = re.compile(
    r"^[ \xa0-]*(\w+:[ \xa0]*)?|[{,]\s*(text|status|privacyTier|kind|target\w*):\xa0", re.M
)
_HEADING = re.compile(r"^# +(.+)$", re.M)
_REVIEWABLE_TIER = "local-private"
_TARGET_FIELDS = ("targetTitle", "target", "targetId", "targetPath")
_REVIEW_STATUSES = ("contested", "contradicted", "refuted", "superseded", "retracted")


def is_memory_file(directory: Path, path: Path) -> bool:
    """Return whether `path`, found under `directory`, is a memory file.

    The other files of a workspace or a vault are agent instructions or are generated.
    """
    parts = path.relative_to(directory).parts
    if any((directory / parent / ".openclaw-wiki").is_dir() for parent in Path(*parts).parents):
        return False
    is_workspace = (directory / "MEMORY.md").is_file() or (directory / "SOUL.md").is_file()
    return not is_workspace or parts == ("MEMORY.md",) or parts[:-1] == ("memory",)


def find_privacy_mark(document: Document, page: WikiPage | None) -> str | None:
    """Return why the text of `document` must not be sent to a model, if it must not."""
    if mark := _PRIVACY_MARK.search(document.text):
        line_number = document.text.count("\n", 0, mark.start()) + 1
        return f"line {line_number} marks content as private, so it is not sent to a model"
    if page and page.fields.get("pageType") == "report":
        return "a wiki report can quote private pages, so it is not sent to a model"
    return None


def _get_tier(item: Any) -> str:
    """Return the privacy tier of `item`, or "" if it is public."""
    tier = item.get("privacyTier") if isinstance(item, dict) else None
    name = normalize_whitespace(str(tier or "")).lower()
    return "" if name == "public" else name[:60]


def is_private(item: Any) -> bool:
    """Return whether `item` must be omitted from the ledger. A hold would still store it."""
    return _get_tier(item) not in ("", _REVIEWABLE_TIER)


class WikiPage(NamedTuple):
    name: str
    fields: dict[str, Any]
    default_span: tuple[int, int]
    spans: dict[str, list[tuple[int, int]]]
    """For each field, the span of its value or of each item in its list."""

    @property
    def ids(self) -> list[str]:
        return [
            normalize_whitespace(to_text(self.fields.get(field))) for field in ("id", "canonicalId")
        ]

    def to_entity_mention(self, terms: ExtractionTerms, location: SourceLocation) -> EntityMention:
        entity_type = terms.resolve_type(
            to_text(self.fields.get("entityType") or self.fields.get("pageType"))
        )
        return EntityMention(
            location,
            self.name,
            entity_type,
            normalize_whitespace(to_text(self.fields.get("summary")))[:300],
        )


def parse_wiki_page(document: Document) -> WikiPage | None:
    """Parse `document` as a wiki page, or return None if it is not one."""
    match = _FRONT_MATTER.match(document.text)
    if not match or not (wiki_field := _WIKI_FIELD.search(match[1])):
        return None
    offset = match.start(1)
    front_matter = _STRUCTURAL_WHITESPACE.sub(
        lambda layout: layout[0].replace("\xa0", " "), match[1]
    )
    line_padding = "\n" * document.text.count(
        "\n", 0, offset
    )  # so that errors give the file's lines
    fields = parse_document(line_padding + front_matter, document.name, parse_scalar=str)
    if not isinstance(fields, dict):
        raise BadInput(f"{document.name}: its front matter must be a mapping")
    spans = {}
    tree = yaml.compose(front_matter, yaml.CSafeLoader)
    for key, value in tree.value if tree else ():
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        nodes = (_select_quoted_node(item, front_matter) for item in items)
        marks = ((node.start_mark.index, node.end_mark.index) for node in nodes)
        spans[key.value] = [(offset + a, offset + len(match[1][:b].rstrip())) for a, b in marks]
    heading = _HEADING.search(document.text, match.end())
    name = normalize_whitespace(
        to_text(fields.get("title")) or (heading[1] if heading else Path(document.name).stem)
    )
    default_span = (
        heading.span(1) if heading else (offset + wiki_field.start(), offset + wiki_field.end())
    )
    return WikiPage(name, fields, spans["title"][0] if fields.get("title") else default_span, spans)


def _select_quoted_node(item: yaml.Node, front_matter: str) -> yaml.Node:
    """Return the node to quote: only the statement or target, if `item` has a privacy mark."""
    source = front_matter[item.start_mark.index : item.end_mark.index]
    if not isinstance(item, yaml.MappingNode) or not _PRIVACY_MARK.search(source):
        return item
    values = {key.value: value for key, value in item.value if isinstance(value, yaml.ScalarNode)}
    names = (name for name in ("text", *_TARGET_FIELDS) if name in values)
    node: yaml.Node = values.get(next(names, ""), item.value[0][0])
    return node


def count_private_items(page: WikiPage, pages: Mapping[str, WikiPage]) -> int:
    fields = ("aliases", "claims", "relationships")
    return sum(_is_omitted(v, pages) for field in fields for v in to_list(page.fields.get(field)))


def _get_target_names(link: Any) -> list[str]:
    fields = link if isinstance(link, dict) else {}
    return [
        name
        for field in _TARGET_FIELDS
        if (name := normalize_whitespace(to_text(fields.get(field))))
    ]


def _is_omitted(item: Any, pages: Mapping[str, WikiPage]) -> bool:
    names = _get_target_names(item if isinstance(item, dict) else {"target": item})
    return is_private(item) or any(
        is_private(pages[name].fields) for name in names if name in pages
    )


def has_facts(page: WikiPage) -> bool:
    has_items = any(page.fields.get(field) for field in ("claims", "aliases", "relationships"))
    return has_items or page.fields.get("pageType") in ("entity", "concept")


def iter_mentions(
    page: WikiPage, pages: Mapping[str, WikiPage], terms: ExtractionTerms
) -> Iterator[Mention]:
    """Yield the mentions in `page`. `pages` maps ids to the other pages of the run."""

    def iter_field_items(field: str) -> Iterator[tuple[Any, SourceLocation]]:
        values = to_list(page.fields.get(field))
        spans = page.spans.get(field) or [page.default_span] * len(values)
        for value, span in zip(values, spans, strict=False):
            if not _is_omitted(value, pages):
                yield (
                    value,
                    SourceLocation(
                        span,
                        review_reason=_get_review_reason(value)
                        or _get_review_reason(page.fields, check_status=False),
                    ),
                )

    page_entity = page.to_entity_mention(
        terms,
        SourceLocation(
            page.default_span, review_reason=_get_review_reason(page.fields, check_status=False)
        ),
    )
    yield page_entity
    for alias, location in iter_field_items("aliases"):
        if normalize_whitespace(to_text(alias)) not in ("", page.name):
            yield page_entity._replace(
                location=location, name=normalize_whitespace(to_text(alias)), same_as=(page.name,)
            )
    for claim, location in iter_field_items("claims"):
        statement = claim.get("text") if isinstance(claim, dict) else claim
        yield ClaimMention(location, page.name, normalize_whitespace(to_text(statement)))
    for link, location in iter_field_items("relationships"):
        fields = link if isinstance(link, dict) else {"target": link}
        names = _get_target_names(fields)
        target = next((pages[name] for name in names if name in pages), None)
        if not names:
            yield RelationMention(
                SourceLocation(location.span, "it has no target"), page.name, "", ""
            )
            continue
        target_entity = EntityMention(location, names[0])
        if target:
            review_reason = location.review_reason or _get_review_reason(
                target.fields, check_status=False
            )
            target_entity = target.to_entity_mention(
                terms, location._replace(review_reason=review_reason)
            )
        yield target_entity
        yield RelationMention(
            location, page.name, to_text(fields.get("kind")) or "related-to", target_entity.name
        )


def _get_review_reason(item: Any, *, check_status: bool = True) -> str:
    fields = item if isinstance(item, dict) else {}
    if tier := _get_tier(fields):
        return f"the wiki gives it the privacy tier {tier}"
    if tier := next(filter(None, map(_get_tier, to_list(fields.get("evidence")))), ""):
        return f"the wiki gives its evidence the privacy tier {tier}"
    status = normalize_whitespace(to_text(fields.get("status"))).lower()
    return f"the wiki marks it as {status}" if check_status and status in _REVIEW_STATUSES else ""
