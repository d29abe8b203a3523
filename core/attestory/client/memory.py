"""Export the schemas, and undo an alias by name."""

from pathlib import Path

from attestory.client.base import BaseClient
from attestory.errors import NotFound
from attestory.memory.acts import UndoAlias
from attestory.operations import memory
from attestory.operations.statements import Recorded
from attestory.parsing.input_files import Source


def export_schemas(
    client: BaseClient, output_directory: Source, name: str | None, as_of: str | None
) -> list[Path]:
    schemas = client.call(memory.list_schemas, as_of)
    matches = [files for files in schemas if name in (None, files.schema.name)]
    if not matches:
        raise NotFound(f"there is no schema {name or 'yet'}; set one with `schema set FILE`")
    written = []
    for files in matches:
        subdirectory = "".join(c if c.isalnum() or c in "-_" else "_" for c in files.schema.name)
        for relative, text in files.export_files().items():
            path = Path(output_directory, subdirectory if matches[1:] else "", relative)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
            written.append(path)
    return written


def undo_alias(
    client: BaseClient, name: str, reason: str, tenant: str | None, scope: str | None
) -> Recorded:
    matches = [
        a
        for a in client.call(memory.list_aliases)
        if a.node.id == name and tenant in (None, a.node.tenant) and scope in (None, a.node.scope)
    ]
    if len(matches) != 1:
        problem = (
            "is an alias in several tenants or scopes; give --tenant or --scope"
            if matches
            else "is not an alias"
        )
        raise NotFound(f"{name} {problem}")
    return client.submit(UndoAlias(matches[0].node, reason))
