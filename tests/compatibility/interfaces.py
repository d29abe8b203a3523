"""List every name that users' programs can rely on, one a line.

    python -m tests.compatibility.interfaces > tests/compatibility/released.txt

Run it at a release. It lists routes and their fields, commands and their options, the keys that
`--json` prints on the demo, and the Python API's methods, parameters and errors.
"""

import inspect
import io
import json
import os
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import attestory
from attestory import errors
from attestory.server.openapi import build_openapi_document
from attestory_console.cli import main
from tests.docs.test_commands import get_command_tree, get_options

READ_COMMANDS = [
    "status",
    "whoami",
    "person list",
    "agent list",
    "records list",
    "mandate list",
    "queue",
    "log --limit 1000",
    "explain @40",
    "verify",
    "replay",
    "recall",
    "contradictions",
    "gaps",
    "questions",
]


def iter_routes():
    openapi = json.loads(build_openapi_document())
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            prefix = f"route {method.upper()} {path}"
            yield prefix
            for name in iter_schema_names(
                [route.get("requestBody"), route["responses"].get("200")]
            ):
                yield f"{prefix} {name}"
    for name, schema in openapi["components"]["schemas"].items():
        yield from (f"schema {name} {field}" for field in schema.get("properties", ()))


def iter_schema_names(value):
    """Yield the property names and the component names that `value` mentions."""
    if isinstance(value, dict):
        yield from value.get("properties", ())
        if "$ref" in value:
            yield value["$ref"].rpartition("/")[2]
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_schema_names(item)


def iter_commands():
    for words in get_command_tree():
        prefix = " ".join(("command", *words))
        yield prefix
        yield from (f"{prefix} {option}" for option in get_options(words))


def iter_python_names():
    for name in attestory.__all__:
        yield f"python {name}"
    for client in (attestory.Workspace, attestory.AsyncWorkspace):
        for name in dir(client):
            if not name.startswith("_"):
                yield f"python {client.__name__}.{name}"
    for name, error in inspect.getmembers(errors, inspect.isclass):
        yield f"error {name} exit {error.exit_code} status {error.status}"


def run_command(*arguments):
    output = io.TextIOWrapper(io.BytesIO())
    with redirect_stdout(output), suppress(SystemExit):
        main(list(arguments))
    output.seek(0)
    return output.read()


def iter_json_keys(workspace_directory):
    run_command("demo", workspace_directory, "--no-console")
    try:
        for command in READ_COMMANDS:
            lines = run_command(*command.split(), "--json", "-w", workspace_directory).splitlines()
            for key in {key for line in lines for key in json.loads(line)}:
                yield f"json {command.split(' -')[0]} {key}"
    finally:
        run_command("stop", "-w", workspace_directory)


def list_interfaces(scratch_directory):
    json_keys = iter_json_keys(str(scratch_directory / "demo"))
    return sorted({*iter_routes(), *iter_commands(), *iter_python_names(), *json_keys})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, XDG_CONFIG_HOME=scratch, XDG_STATE_HOME=scratch)
        print(*list_interfaces(Path(scratch)), sep="\n")
