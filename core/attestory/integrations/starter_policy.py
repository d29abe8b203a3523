"""Load the starter policies and merge one into the active policy. Each has its own actions."""

import json
from collections.abc import Sequence
from importlib.resources import files

from msgspec.structs import replace

from attestory.errors import BadInput
from attestory.parsing.input_files import convert_to_type, parse_document
from attestory.policy.document import Policy
from attestory.policy.policy import check_policy


def _read_template(name: str) -> str:
    return (files("attestory.fixtures") / "coding" / name).read_text("utf-8")


def _parse_starter_policy(text: str) -> Policy:
    return convert_to_type(parse_document(text, "the starter policy"), Policy, "the starter policy")


def load_coding_policy() -> Policy:
    return _parse_starter_policy(_read_template("policy.yaml"))


def build_mcp_policy(server: str, allowed_tools: Sequence[str] = ()) -> Policy:
    starter = _parse_starter_policy(_read_template("mcp-policy.yaml").replace("SERVER", server))
    tools = json.dumps(
        list(allowed_tools), ensure_ascii=False
    )  # Cedar does not read JSON's \u escapes
    return replace(starter, rules=starter.rules.replace("[]", tools))


def get_action_pattern(starter: Policy) -> str:
    [pattern] = starter.actions
    return pattern


def merge_starter_policy(current: Policy | None, starter: Policy) -> Policy:
    """Merge `starter` into `current`, unless `current` already lists the starter's actions."""
    if current is None:
        return starter
    if get_action_pattern(starter) in current.actions:
        return current
    delegation = dict(current.delegation)
    for role, patterns in starter.delegation.items():
        delegation[role] = tuple(dict.fromkeys(delegation.get(role, ()) + patterns))
    merged = replace(
        current,
        delegation=delegation,
        actions=current.actions | starter.actions,
        holds=starter.holds | current.holds,
        rules=f"{current.rules.rstrip()}\n\n{starter.rules}",
    )
    try:
        check_policy(merged)
    except BadInput as error:
        raise BadInput(f"the starter rules cannot be merged into {current.id}: {error}") from None
    return merged
