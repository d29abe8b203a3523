"""Add and remove the hook's entries in a Claude Code settings file, preserving its other
content.
"""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from attestory.errors import BadInput, Unavailable
from attestory.integrations.claude_code.hook import (
    EXIT_BLOCK,
    POST_TOOL_EVENTS,
    PRE_SKILL_COMMAND_EVENT,
    PRE_TOOL_EVENT,
    TIMEOUT_SECONDS,
    parse_options,
)
from attestory.integrations.enrollment import get_cli_command, get_xdg_environment
from attestory.parsing.input_files import parse_json, read_text
from attestory.paths import write_private_file

Settings = dict[str, Any]

_TIMEOUT_MARGIN_SECONDS = 20


def build_hook_entries(location: str, token_file: Path, wait_seconds: int) -> Settings:
    """Return the hook group to add for each event."""
    words = [
        *get_cli_command(),
        "hook",
        "-w",
        location,
        "--token-file",
        str(token_file),
        "--wait",
        str(wait_seconds),
    ]
    variables = [f"{name}={shlex.quote(value)}" for name, value in get_xdg_environment().items()]
    command, timeout_seconds = (
        " ".join([*variables, shlex.join(words)]),
        TIMEOUT_SECONDS + _TIMEOUT_MARGIN_SECONDS,
    )
    # The shell denies for a hook that is missing or killed. A recent host does so too, if asked.
    pre_tool_hook = {
        "command": f"{command} || exit {EXIT_BLOCK}",
        "timeout": wait_seconds + timeout_seconds,
    }
    pre_tool_hook["onFailure"] = "block"
    # With `bindResolvedPaths`, a file tool fails if a symbolic link changes after the verdict.
    hooks = {
        PRE_TOOL_EVENT: pre_tool_hook | {"bindResolvedPaths": True},
        PRE_SKILL_COMMAND_EVENT: pre_tool_hook,
    }
    hooks |= {event: {"command": command, "timeout": timeout_seconds} for event in POST_TOOL_EVENTS}
    return {
        event: {"matcher": "*", "hooks": [{"type": "command", **hook}]}
        for event, hook in hooks.items()
    }


def read_settings(file: Path) -> Settings:
    text = read_text(file) if file.exists() else ""
    try:
        settings = parse_json(text) if text.strip() else {}
    except ValueError as error:
        raise BadInput(f"{file} is not valid JSON, so it is left as it is: {error}") from None
    try:
        list_installed_hooks(settings)
    except AttributeError, TypeError:
        raise BadInput(f"{file} is not laid out as settings are, so it is left as it is") from None
    return dict(settings)


def write_settings(file: Path, settings: Settings) -> None:
    """Write `settings` to `file`, following a symbolic link and preserving permissions."""
    real_path = file.resolve()
    mode = real_path.stat().st_mode if real_path.exists() else None
    write_private_file(
        real_path, (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode()
    )
    if mode:
        real_path.chmod(mode)


def _parse_hook_options(hook: Settings) -> dict[str, str] | None:
    """Return the options of an Attestory hook, or None for any other hook."""
    try:
        words = shlex.split(hook.get("command", "").removesuffix(f" || exit {EXIT_BLOCK}"))
        index = words.index("hook", 1)
        is_attestory_hook = Path(words[index - 1]).name in ("attestory", get_cli_command()[-1])
        return parse_options(words[index + 1 :]) if is_attestory_hook else None
    except ValueError, BadInput:
        return None


def list_installed_hooks(settings: Settings) -> list[dict[str, str]]:
    groups = [group for groups in settings.get("hooks", {}).values() for group in groups]
    hook_options = (
        _parse_hook_options(hook) for group in groups for hook in group.get("hooks", ())
    )
    return list({str(options): options for options in hook_options if options is not None}.values())


def remove_hook_entries(settings: Settings) -> Settings:
    events = {}
    for event, groups in settings.get("hooks", {}).items():
        retained_groups = []
        for group in groups:
            other_hooks = [
                hook for hook in group.get("hooks", ()) if _parse_hook_options(hook) is None
            ]
            if len(other_hooks) == len(group.get("hooks", ())):
                retained_groups.append(group)
            elif other_hooks:
                retained_groups.append(group | {"hooks": other_hooks})
        if retained_groups or not groups:
            events[event] = retained_groups
    if events:
        return settings | {"hooks": events}
    return {name: value for name, value in settings.items() if name != "hooks"}


def add_hook_entries(settings: Settings, hook_entries: Settings) -> Settings:
    events = remove_hook_entries(settings).get("hooks", {})
    updated_events = {
        event: [*events.get(event, ()), group] for event, group in hook_entries.items()
    }
    return settings | {"hooks": events | updated_events}


def run_test_call(hook_entries: Settings, tool: str, arguments: Settings) -> str | None:
    """Run the hook's command as the host would. Return None for a permit, else the reason."""
    [hook] = hook_entries[PRE_TOOL_EVENT]["hooks"]
    event = {
        "hook_event_name": PRE_TOOL_EVENT,
        "tool_use_id": f"install-test-{os.urandom(6).hex()}",
        "tool_name": tool,
        "tool_input": arguments,
    }
    command = hook["command"].replace(" || exit", " --wait 0 || exit")
    try:
        process = subprocess.run(
            command,
            shell=True,
            input=json.dumps(event),
            capture_output=True,
            text=True,
            timeout=hook["timeout"],
        )
    except subprocess.TimeoutExpired:
        raise Unavailable("the test call timed out") from None
    return (process.stderr.strip() or "it was denied") if process.returncode else None
