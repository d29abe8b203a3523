"""Find the existing beliefs that a new schema would reject."""

from msgspec import Struct

from attestory.memory.batch import to_text
from attestory.memory.schema import Schema
from attestory.memory.state import MemoryState, Revision, to_list
from attestory.queries.context import ReadContext


class Breakage(Struct, frozen=True):
    id: str
    tenant: str
    problem: str


def list_breakages(context: ReadContext, schema: Schema) -> list[Breakage]:
    """List the beliefs that `schema` would reject. Setting the schema does not change them."""
    state, current = context.state, context.state.schemas.get(schema.name)
    kinds = {*schema.kinds, *(current.schema.kinds if current else ())}
    return [
        Breakage(belief.node.id, belief.node.tenant, problem)
        for belief in state.revisions.values()
        if belief.node.kind in kinds
        and not belief.content.retracted
        and context.reader.can_access(belief.node.tenant)
        if (problem := _find_schema_violation(state, schema, belief))
    ]


def _find_schema_violation(state: MemoryState, schema: Schema, belief: Revision) -> str | None:
    node, fields, kind = belief.node, belief.content.fields, schema.kinds.get(belief.node.kind)
    if kind is None:
        return f"the kind {node.kind} would be removed"
    if to_text(fields.get(kind.key)) != node.key:
        return f"its key is not in {kind.key}"
    for name in kind.required:
        if not to_list(fields.get(name)) and not (
            belief.content.unmapped and name in kind.vocab_fields
        ):
            return f"it lacks the required {name}"
    for name, vocabulary in kind.vocab_fields.items():
        if name in fields and not schema.vocabularies[vocabulary].find_term(to_text(fields[name])):
            return f"{name} {fields[name]} is not in the vocabulary {vocabulary}"
    for name, target in kind.refs.items():
        for key in map(to_text, to_list(fields.get(name))):
            if not state.get_belief(state.resolve_alias(node.make_sibling(target, key))):
                return f"{name} refers to {target}:{key}, which does not exist"
    return None
