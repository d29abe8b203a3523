"""Detect files that contain secrets, by name or by a private key or token in their content."""

import re
from pathlib import Path

MAX_SECRET_FILE_SIZE = 2**16
"""Bytes. Secret files are small, so the content of a larger file is not inspected."""

_SECRET_NAME = re.compile(
    r"\.env([._-].*|rc)?|.+\.env|\.dev\.vars|\.flaskenv"
    r"|id_(rsa|dsa|ecdsa|ed25519)([_-][\w-]+)?|(.*[._-]|priv|private)?key\.pem"
    r"|.+\.(key|p8|p12|pfx|ppk|jks|keystore)"
    r"|\.(netrc|pgpass|htpasswd|pypirc|git-credentials|vault-token|s3cfg|boto|dockercfg|mylogin\.cnf)"
    r"|credentials|(.*[._-])?kubeconfig|.*_accesskeys\.csv|.+\.tfstate(\.backup)?"
    r"|(.*[._-])?(credentials|secrets|client_secret.*|service[_-]?account.*)\.(json|csv|ini|toml)"
    r"|\.?(credentials|secrets)\.(ya?ml|tfvars)|credentials\.tfrc\.json"
)
_TOKEN_FILE_NAME = (
    r"\.?(npmrc|yarnrc(\.yml)?|pnpmrc|bunfig\.toml|condarc|mambarc|gemrc|terraformrc|my\.cnf)"
    r"|auth\.(json|toml|ini)|pip\.(conf|ini)|\.?(uv|poetry|pdm|upmconfig)\.toml|nuget\.config"
    r"|settings(-security)?\.xml|gradle\.properties|hex\.config|pub-tokens\.json"
    r"|repositories\.yaml|\.credentials|config(\.toml|\.json)?|rc"
)
"""Package managers' configuration. Most such files have no token, and are ordinary."""
_GENERIC_NAMES = ("config", "config.toml", "config.json", "rc")
_TOOL_DIRECTORIES = (".bundle", ".cargo", ".docker", ".git", "composer", ".composer", "pnpm", "pdm")
"""A file with a generic name is a package manager's only in one of these."""
_LITERAL = r"""(?![$%{<]|env\.|["'\s]|(?:true|false|null)\b)[^\s"'<]"""
_TOKEN = "(?im)" + "|".join(
    (
        r"(?:token|passw(?:or)?d|passphrase|secret|auth|authident|(?<!<add )key)"
        rf"""(?:["']?[ \t]*[=:]|(?<=authtoken)"[ \t])[ \t]*["']?{_LITERAL}""",
        rf"""^_auth\w* +["']?{_LITERAL}""",
        rf"""<(?:password|passphrase|master)>\{{?{_LITERAL}|password["']\s+value=["']{_LITERAL}""",
        rf"://[^/\s:@]*:{_LITERAL}[^/\s]*@|://[\w-]{{20,}}@|/t/[\w-]{{20,}}",
        r"""^BUNDLE_(?!MIRROR|BUILD|LOCAL|GEM__(?!FURY))\w+__\w+: +["']?[^\s"']{6}""",
        r"""<apikeys>|"(?:\w+-(?:oauth|token)|bearer)"\s*:\s*\{\s*"|^\[pypi-token\]|api_key\w*,""",
    )
)
"""A token, password or key with a literal value, and not a reference such as `${NPM_TOKEN}`."""
_SOURCE_NAME = re.compile(r"\.([cm]?[jt]sx?|py|md|go|rs|rb|java|kt|c|h|cpp|cs|php|s?css|html|vue)$")
_NON_SECRET_NAME = re.compile(
    r"(^|[._-])(example|sample|template|tmpl|dist|defaults|schema|pub|public|pubkey)($|[._-])"
    rf"|{_SOURCE_NAME.pattern}|^(process|import\.meta)\.env$|\s|^:"
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----")
_EMBEDDED_KEY_SUFFIXES = (".pem", ".json")
"""In these a key may follow other text. In other files, such a match is usually source code."""


def is_secret_name(name: str) -> bool:
    """`name` may be a pattern, such as `.env*`."""
    name = name.lower().rstrip("*")
    return bool(_SECRET_NAME.fullmatch(name)) and not _NON_SECRET_NAME.search(name)


def is_source_name(name: str) -> bool:
    """Whether `name`, which may be a glob, has the extension of source code."""
    return bool(_SOURCE_NAME.search(name))


def may_contain_secrets(name: str) -> bool:
    """Whether a directory scan should pass the file `name` to `contains_secrets`."""
    return (
        is_secret_name(name)
        or name.endswith(".pem")
        or bool(re.fullmatch(_TOKEN_FILE_NAME, name.lower()))
    )


def _is_token_file(file: Path) -> bool:
    if file.name in _GENERIC_NAMES:
        return file.parent.name in _TOOL_DIRECTORIES
    return bool(re.fullmatch(_TOKEN_FILE_NAME, file.name.lower()))


def contains_secrets(path: str, *, match_missing: bool) -> bool:
    """With `match_missing`, a file that does not exist is classified by its name."""
    file = Path(path)
    if file.name == "environ" and path.startswith("/proc/"):
        return True
    try:
        if not file.is_file():
            return match_missing and is_secret_name(file.name) and not file.is_dir()
        if is_secret_name(file.name):
            return True
        if not 0 < file.stat().st_size < MAX_SECRET_FILE_SIZE:
            return False
        if _is_token_file(file):
            return bool(re.search(_TOKEN, file.read_text("utf-8-sig", "replace").replace("\0", "")))
        find_key = (
            _PRIVATE_KEY.search if file.suffix in _EMBEDDED_KEY_SUFFIXES else _PRIVATE_KEY.match
        )
        return bool(find_key(file.read_bytes()))
    except OSError:  # the tool cannot read it either
        return False
