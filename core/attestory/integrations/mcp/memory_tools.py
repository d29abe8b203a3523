"""The memory operations as MCP tools. They run as the agent, under its write gate and tenant."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from attestory.errors import AttestoryError, BadInput
from attestory.integrations.gate_client import JsonObject
from attestory.memory.schema import Schema
from attestory.parsing.input_files import convert_to_type
from attestory.workspace import Workspace

_MAX_TERM_COUNT = 300

AsOf = Annotated[str, Meta(description="What was known then: a time, '2h ago' or @1027.")]
ValidAt = Annotated[str, Meta(description="What was true on this date.")]
ItemsByKind = Annotated[
    dict[str, list[dict[str, Any]]],
    Meta(description='Items by kind, such as {"company": [{"name": "Acme"}]}.'),
]


class _Tool(Struct, forbid_unknown_fields=True, omit_defaults=True):
    IS_READ_ONLY: ClassVar[bool] = True

    def run_tool(self, workspace: Workspace) -> object:
        raise NotImplementedError


class Propose(_Tool):
    """Propose facts for long-term memory. Each item is applied, held for a person or blocked, and
    its findings say why. Put new nodes that others refer to under `declare`, and the rest under
    `nodes`. To change a belief, add `supersede: true` to its item. An item that no term fits goes
    under `unmapped_for_review`, with `kind`, `unmapped_reason` and an `unmapped_gap` slug: reuse
    one from known_gaps if it fits."""

    IS_READ_ONLY = False

    source: Annotated[str, Meta(description="Where these facts come from.")]
    date: Annotated[str, Meta(description="The source's date. Default: today.")] = ""
    scope: Annotated[str, Meta(description="The team or project that they belong to.")] = ""
    declare: ItemsByKind = {}
    nodes: ItemsByKind = {}
    unmapped_for_review: list[dict[str, Any]] = []

    def run_tool(self, workspace: Workspace) -> object:
        return workspace.propose({"date": f"{datetime.now(UTC):%F}"} | msgspec.to_builtins(self))


class Recall(_Tool):
    """Search memory for the beliefs that have all of these words and field values, newest first."""

    text: str = ""
    kind: str | None = None
    fields: dict[str, str] = {}
    scope: str | None = None
    as_of: AsOf | None = None
    valid_at: ValidAt | None = None
    offset: int = 0
    limit: int = 20

    def run_tool(self, workspace: Workspace) -> object:
        return workspace.recall(**msgspec.structs.asdict(self))


class Explain(_Tool):
    """Explain one belief: its source, history, competing claims and trust state."""

    id: Annotated[str, Meta(description="Written kind:key, as recall gives it.")]
    scope: str | None = None
    as_of: AsOf | None = None
    valid_at: ValidAt | None = None

    def run_tool(self, workspace: Workspace) -> object:
        return workspace.belief(**msgspec.structs.asdict(self))


class KnownGaps(_Tool):
    """List the open gaps in the vocabulary, so that a proposal can reuse a slug that fits."""

    as_of: AsOf | None = None

    def run_tool(self, workspace: Workspace) -> object:
        return workspace.known_gaps(self.as_of)


class Subgraph(_Tool):
    """Get the facts around the things that a question names, with their quotes, trust states and
    contradictions. Answer from these alone, and say so if they do not support an answer."""

    question: str
    hops: Annotated[int, Meta(description="How many links to follow.")] = 2
    as_of: AsOf | None = None

    def run_tool(self, workspace: Workspace) -> object:
        return workspace.subgraph(self.question, self.hops, self.as_of)


MEMORY_TOOLS: dict[str, type[_Tool]] = {
    "propose": Propose,
    "recall": Recall,
    "explain": Explain,
    "known_gaps": KnownGaps,
    "subgraph": Subgraph,
}


def build_text_result(text: str, *, is_error: bool = False) -> JsonObject:
    """Return a tool result with `text`. Older protocol revisions ignore `resultType`."""
    content = [{"type": "text", "text": text}]
    return {"content": content, "isError": is_error, "resultType": "complete"}


class MemoryTools:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def list_schemas(self) -> list[Schema]:
        return [files.schema for files in self._workspace.schemas()]

    def call_tool(self, name: str, arguments: JsonObject) -> JsonObject:
        try:
            if name not in MEMORY_TOOLS:
                raise BadInput(f"there is no tool {name}")
            provided_arguments = {
                field: value for field, value in arguments.items() if value is not None
            }
            result = convert_to_type(provided_arguments, MEMORY_TOOLS[name], name).run_tool(
                self._workspace
            )
        except AttestoryError as error:
            return build_text_result(str(error), is_error=True)
        return build_text_result(msgspec.json.encode(result).decode())


def build_tool_definitions(schemas: list[Schema]) -> list[JsonObject]:
    schema_description = "\n".join(line for schema in schemas for line in _describe_schema(schema))
    tools = []
    for name, tool in MEMORY_TOOLS.items():
        input_schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
        description = " ".join(input_schema.pop("description").split())
        tools.append(
            {
                "name": name,
                "description": f"{description}\n{schema_description}".strip()
                if tool is Propose
                else description,
                "inputSchema": input_schema,
                "annotations": {"readOnlyHint": tool.IS_READ_ONLY, "destructiveHint": False},
            }
        )
    return tools


def _describe_schema(schema: Schema) -> Iterator[str]:
    for name, kind in schema.kinds.items():
        fields = dict.fromkeys(kind.content_fields, "")
        fields |= {field: f" (keys of {target})" for field, target in kind.refs.items()}
        fields |= {field: f" (a term of {terms})" for field, terms in kind.vocab_fields.items()}
        fields |= {field: f"{fields.get(field, '')} (required)" for field in kind.required}
        fields[kind.key] = " (its key)"
        declare_hint = "" if kind.implicit_create else "; a new one goes under declare"
        yield f"Kind {name}: {', '.join(map(''.join, fields.items()))}{declare_hint}."
    for name, vocabulary in schema.vocabularies.items():
        terms = [term for term, spec in vocabulary.terms.items() if spec.status == "active"]
        overflow_suffix = " and more" * (len(terms) > _MAX_TERM_COUNT)
        yield f"Terms of {name}: {', '.join(terms[:_MAX_TERM_COUNT])}{overflow_suffix}."
