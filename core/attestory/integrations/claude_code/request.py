"""Build the gate request for a Claude Code tool call. Agent-supplied input is under `arguments`."""

import os
import re

from attestory.errors import BadInput
from attestory.integrations.claude_code.tools import list_tool_effects
from attestory.integrations.gate_client import JsonObject
from attestory.integrations.path_classifier import AccessMode, PathClassifier, resolve_real_path
lazy from attestory.integrations.shell.analyzer import ScriptAnalyzer
lazy from attestory.integrations.shell.searches import build_tool_search
lazy from attestory.masking.values import truncate_at_secret

FILE_TOOLS: dict[str, tuple[str, list[AccessMode]]] = {
    "Read": ("file_path", ["read"]),
    "NotebookRead": ("notebook_path", ["read"]),
    "Glob": ("path", ["stat"]),
    "LS": ("path", ["stat"]),
    "Grep": ("path", ["search"]),
    "Write": ("file_path", ["write"]),
    "Edit": ("file_path", ["read", "write"]),
    "MultiEdit": ("file_path", ["read", "write"]),
    "NotebookEdit": ("notebook_path", ["write"]),
}
SHELL_TOOLS = ("Bash", "Monitor")
COSMETIC_ARGUMENTS = ("description", "timeout", "run_in_background")
"""Of a shell tool's arguments. Another tool's `description` may be what it writes."""


def get_string_field(fields: JsonObject, name: str, default: str | None = None) -> str:
    value = fields.get(name) or default
    if not isinstance(value, str):
        raise BadInput(f"the hook's input has no text in {name}")
    return value


def _mask_description(description: str, command: str) -> str:
    """Truncate `description` where it repeats a secret of `command`.

    Importing the masker takes 30 ms, so it is skipped if they share only plain words and paths.
    """
    words = re.findall(r"\w{4,}", description[:2000])
    if any(word in command and not re.fullmatch(r"[a-z_]+", word) for word in words):
        return truncate_at_secret(description, command)
    return description


def build_request(event: JsonObject, protected_paths: list[str | None]) -> JsonObject:
    """`protected_paths` has the gate's paths that are known only from the hook's options."""
    tool, arguments = get_string_field(event, "tool_name"), event.get("tool_input")
    if not isinstance(arguments, dict):
        raise BadInput("the hook's input has no object in tool_input")
    cwd = resolve_real_path(get_string_field(event, "cwd", "."))
    classifier = PathClassifier(os.environ.get("CLAUDE_PROJECT_DIR") or cwd, protected_paths)
    for directory in (cwd, get_string_field(event, "session_root_dir", cwd)):
        classifier.add_worktree(directory)
    derived_fields: JsonObject = {}
    if tool == "Bash" or (
        tool == "Monitor" and ("ws" not in arguments or arguments.get("command"))
    ):
        analyzer, arguments = ScriptAnalyzer(classifier, cwd), dict(arguments)
        analyzer.analyze_script(command := get_string_field(arguments, "command"))
        del arguments["command"]
        derived_fields = {"command": command, "programs": sorted(analyzer.programs)}
        derived_fields |= {
            name: arguments.pop(name) for name in COSMETIC_ARGUMENTS if name in arguments
        }
        if isinstance(description := derived_fields.get("description"), str):
            derived_fields["description"] = _mask_description(description, command)
        effects = analyzer.effects
    elif tool in FILE_TOOLS:
        name, access_modes = FILE_TOOLS[tool]
        path = get_string_field(arguments, name, "." if name == "path" else None)
        derived_fields = {"path": resolve_real_path(path, cwd)}
        paths = {path, *(event.get("resolved_paths") or ())}
        effects = {
            e
            for access_mode in access_modes
            for p in paths
            for e in classifier.classify_access(p, cwd, access_mode)
        }
        if tool == "Grep" and build_tool_search(arguments).exposes_secrets(derived_fields["path"]):
            effects.add("reads_credentials")
    else:
        effects = list_tool_effects(tool, arguments, classifier, cwd)
        websocket = arguments.get("ws")
        url = (websocket if isinstance(websocket, dict) else arguments).get("url")
        derived_fields = {"url": url} if isinstance(url, str) else {}
    if skill := get_string_field(event, "command_name", ""):
        derived_fields["skill"] = skill
    return {
        "request_id": get_string_field(event, "tool_use_id", os.urandom(12).hex()),
        "action": f"code.{tool}",
        **derived_fields,
        "effects": sorted(effects),
        "cwd": cwd,
        "arguments": arguments,
        "session_id": event.get("session_id"),
    }
