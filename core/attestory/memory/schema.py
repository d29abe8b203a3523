"""Read and validate a schema in kgg's format: node kinds, vocabularies and check packs."""

import hashlib
import importlib.util
import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta, Struct

from attestory.authority.names import check_names, is_valid_name
from attestory.authority.statement import compute_digest
from attestory.errors import BadInput
from attestory.memory.vocabulary import Vocabulary, parse_vocabulary
from attestory.parsing.input_files import (
    Source,
    convert_to_type,
    format_suggestion,
    parse_document,
    read_text,
)


class _StrictStruct(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Kind(_StrictStruct, frozen=True):
    key: str = "key"
    required: tuple[str, ...] = ()
    vocab_fields: dict[str, str] = {}
    content_fields: tuple[str, ...] = ()
    refs: dict[str, str] = {}
    supersedable: bool = True
    implicit_create: bool = True
    claim_field: str = ""
    claim_slot: tuple[str, ...] = ()
    near_duplicate_check: bool = False
    near_duplicate_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.75

    @property
    def fields(self) -> set[str]:
        """The names of the fields that the schema declares. An item may have others."""
        return {self.key, *self.required, *self.content_fields, *self.vocab_fields, *self.refs}


class _SchemaFile(_StrictStruct, frozen=True):
    node_kinds: dict[str, Kind | None]
    name: str | None = None
    description: str | None = None
    identity: str = "global"
    scope_label: str = "scope"
    require_gap_slug: bool = True
    checks: tuple[str, ...] = ()
    vocabularies: dict[str, str] = {}


class Pack(_StrictStruct, frozen=True):
    name: str
    """As written in the schema: `file.py:REGISTRY` or `module:REGISTRY`."""
    sha256: str


class Schema(_StrictStruct, frozen=True):
    """A parsed schema. Its digest is the fingerprint, so comments do not affect it."""

    name: str
    kinds: dict[str, Kind]
    vocabularies: dict[str, Vocabulary] = {}
    packs: tuple[Pack, ...] = ()
    identity: Literal["global", "scoped"] = "global"
    scope_label: str = "scope"
    require_gap_slug: bool = True


class SchemaFiles(_StrictStruct, frozen=True):
    """A schema with the text that it was read from, which `schema export` writes back."""

    schema: Schema
    file: str
    text: str
    vocabulary_files: dict[str, str] = {}
    vocabulary_texts: dict[str, str] = {}
    pack_paths: tuple[str, ...] = ()
    """The path of each pack at signing time. Pack code is never stored in the ledger."""

    @property
    def fingerprint(self) -> str:
        return compute_digest(self.schema)

    def validate_text(self) -> None:
        """Raise `BadInput` unless the source text parses to the signed `schema`."""
        declared = _parse_schema_file(self.text, self.file)
        if (
            declared.vocabularies != self.vocabulary_files
            or declared.vocabularies.keys() != self.vocabulary_texts.keys()
            or declared.checks != tuple(pack.name for pack in self.schema.packs)
            or len(self.pack_paths) != len(self.schema.packs)
            or _build_schema(declared, self.file, self.vocabulary_texts, self.schema.packs)
            != self.schema
        ):
            raise BadInput("the signed schema does not match its source text")

    def export_files(self) -> dict[str, str]:
        """Return the text of each file by relative path.

        A path outside the schema's directory is replaced with one inside it.
        """
        files, text = {}, self.text
        for name, declared_path in self.vocabulary_files.items():
            path = PurePosixPath(declared_path)
            if path.is_absolute() or ".." in path.parts:
                path = PurePosixPath(re.sub(r"\W", "_", name) + ".vocabulary.yaml")
                text = text.replace(declared_path, str(path))
            files[str(path)] = self.vocabulary_texts[name]
        return {PurePosixPath(self.file).name: text} | files


def read_schema(source: Source) -> SchemaFiles:
    text, directory = read_text(source), Path(source).parent
    declared = _parse_schema_file(text, source)
    texts = {name: read_text(directory / file) for name, file in declared.vocabularies.items()}
    paths = [_resolve_pack_path(directory, name, source) for name in declared.checks]
    digests = (hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    file = "schema.yaml" if str(source) == "-" else Path(source).name
    schema = _build_schema(
        declared, file, texts, tuple(map(Pack, declared.checks, digests, strict=False))
    )
    return SchemaFiles(schema, file, text, declared.vocabularies, texts, tuple(map(str, paths)))


def _build_schema(
    declared: _SchemaFile, file: str, texts: dict[str, str], packs: tuple[Pack, ...]
) -> Schema:
    name = declared.name or Path(file).stem
    check_names("name", name)
    return Schema(
        name=name,
        kinds={kind: spec or Kind() for kind, spec in declared.node_kinds.items()},
        vocabularies={
            vocabulary_name: parse_vocabulary(texts[vocabulary_name], path)
            for vocabulary_name, path in declared.vocabularies.items()
        },
        packs=packs,
        identity="scoped" if declared.identity == "scoped" else "global",
        scope_label=declared.scope_label,
        require_gap_slug=declared.require_gap_slug,
    )


def _normalize_booleans(text: str) -> str:
    """Replace `yes`, `no`, `on` and `off` with `true` or `false`, in boolean options only."""
    option_names = "supersedable|implicit_create|near_duplicate_check|require_gap_slug"
    return re.sub(
        rf"\b((?:{option_names}): +)(?i:(yes|on)|no|off)\b",
        lambda match: match[1] + ("true" if match[2] else "false"),
        text,
    )


def _parse_schema_file(text: str, source: Source) -> _SchemaFile:
    try:
        declared = convert_to_type(
            parse_document(_normalize_booleans(text), source, parse_scalar=str), _SchemaFile, source
        )
    except BadInput as error:
        unknown_field = re.search(r"unknown field ([\w-]+)", str(error))
        field_match = unknown_field and re.search(rf"(?m)^[^#\n]*?\b{unknown_field[1]}\W? *:", text)
        line_suffix = (
            f" (line {text.count(chr(10), 0, field_match.start()) + 1})" if field_match else ""
        )
        raise BadInput(f"{error}{line_suffix}") from None
    problems = [] if declared.node_kinds else ["node_kinds is empty"]
    if declared.identity not in ("global", "scoped"):
        problems.append(f"identity is {declared.identity}; write global or scoped")
    files = Counter(map(PurePosixPath, declared.vocabularies.values()))
    problems += [f"give {file} one name under vocabularies" for file in files if files[file] > 1]
    for name, kind in declared.node_kinds.items():
        problems += [
            f"{name}: {problem}" for problem in _find_kind_problems(name, kind or Kind(), declared)
        ]
    if problems:
        raise BadInput(f"{source}: {'; '.join(problems)}")
    return declared


def _find_kind_problems(name: str, kind: Kind, declared: _SchemaFile) -> list[str]:
    problems = []
    if ":" in name or not is_valid_name(name):
        problems.append("a kind's name must not contain a colon or a hidden character")
    for targets, known, label in (
        (kind.vocab_fields, declared.vocabularies, "vocabulary"),
        (kind.refs, declared.node_kinds, "kind"),
    ):
        problems += [
            f"{field} names the unknown {label} {target}{format_suggestion(target, known)}"
            for field, target in targets.items()
            if target not in known
        ]
    if kind.claim_field and kind.claim_field not in kind.content_fields:
        problems.append(f"claim_field {kind.claim_field} is not in content_fields")
    problems += [
        f"claim_slot names {field}, which is none of its fields"
        f"{format_suggestion(field, kind.fields)}"
        for field in kind.claim_slot
        if field not in kind.fields
    ]
    return problems


def _resolve_pack_path(directory: Path, name: str, source: Source) -> Path:
    location, _, registry = name.rpartition(":")
    if not location or not registry.isidentifier():
        raise BadInput(f"{source}: checks: write {name} as file.py:REGISTRY or module:REGISTRY")
    path = directory / location
    if not location.endswith(".py"):
        try:
            spec = importlib.util.find_spec(location)
        except ImportError, ValueError:
            spec = None
        path = Path(spec.origin) if spec and spec.origin else directory / f"{location}.py"
    if not path.is_file():
        raise BadInput(f"{source}: checks: there is no {location}")
    return path.resolve()
