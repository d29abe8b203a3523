"""Environment variables: which hold secrets, and which commands print them."""

import os
import re

from attestory.integrations.shell.words import SECRET, UNKNOWN
lazy from attestory.masking.names import is_secret_name

_SECRET_SUFFIX = r"(?i)(?<!PUBLIC)_(?:KEY|PAT|WEBHOOK_URL)$"
"""These label a secret in the environment, though not in a request's fields."""
_URL_WITH_PASSWORD = r"://[^/\s:]*:[^/\s]+@"
_PLACEHOLDER_VARIABLES = f"API_KEY_TOKEN_SECRET_PASSWORD_CREDENTIALS={SECRET}\n"
"""The command's shell may have variables that the hook's process does not."""


def is_secret_variable(name: str) -> bool:
    value = os.environ.get(name, "")
    if value.startswith("/") and os.path.exists(value):  # noqa: PTH110  (never raises)
        return False
    return is_secret_name(name) or bool(
        re.search(_SECRET_SUFFIX, name) or re.search(_URL_WITH_PASSWORD, value)
    )


def get_environment_value(name: str) -> str:
    if name == "UID":
        return str(os.getuid())
    if is_secret_variable(name):
        return SECRET
    return os.environ.get(name, "/tmp" if name == "TMPDIR" else UNKNOWN)


def list_secret_variables() -> str:
    """Return the lines of `env`'s output that hold secrets, for a `grep` to be tried on."""
    names = filter(is_secret_variable, os.environ)
    lines = (f"{name}={re.sub(r'[^\w:/@.-]', '_', os.environ[name])}{SECRET}\n" for name in names)
    return _PLACEHOLDER_VARIABLES + "".join(lines)


def prints_environment(program: str, arguments: list[str]) -> bool:
    has_operands = any(not word.startswith("-") and "=" not in word for word in arguments)
    match program:
        case "env":
            return not has_operands and not {"-i", "-", "--help", "--version"} & set(arguments)
        case "printenv":
            return not has_operands
        case "set":
            return not arguments
        case "export" | "declare" | "typeset":
            return all(re.fullmatch(r"-[px]+", word) for word in arguments)
    return False
