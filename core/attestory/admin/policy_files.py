"""Check and format policy files, without a workspace."""

from typing import Any

import msgspec
lazy import yaml

from attestory.authority.statement import compute_digest
from attestory.policy.document import Policy
from attestory.policy.policy import CompiledPolicy, read_policy
from attestory.policy.warnings import PolicyWarning


class CheckedPolicy(msgspec.Struct, frozen=True):
    id: str
    sha256: str
    policy: Policy
    warnings: list[str]


def check_policy_file(file: str) -> CheckedPolicy:
    policy = read_policy(file)
    messages = [warning.message for warning in list_policy_warnings(policy)]
    return CheckedPolicy(policy.id, compute_digest(policy), policy, messages)


def list_policy_warnings(policy: Policy) -> tuple[PolicyWarning, ...]:
    return CompiledPolicy(policy).warnings


def format_policy_yaml(document: Policy) -> str:
    """Return `document` as a file that `read_policy` accepts, with its rules last."""

    class Dumper(yaml.SafeDumper):
        pass

    def represent_text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, "|" * ("\n" in value))

    Dumper.add_representer(str, represent_text)
    sections: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(document))
    rules = {"rules": sections.pop("rules")}
    return yaml.dump(sections | rules, None, Dumper, sort_keys=False, width=100)
