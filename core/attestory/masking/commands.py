"""Find the secrets that a command takes as options, as positional arguments or on stdin."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from attestory.masking.names import is_secret_name
from attestory.masking.spans import QUOTED_VALUE, Span, get_value_span, is_literal, looks_random


class Word(NamedTuple):
    """One argument of a command without its quotes, and its offset in the text."""

    text: str
    start: int


_PASSWORD_OPTIONS: dict[str, str] = {
    "login|logon|signin|sshpass|mongo(?:sh|dump|restore|import|export|stat|top)?|cqlsh|ipmitool"
    "|twine|cypher-shell|rabbitmqadmin|jf|jfrog|useradd|usermod|(?:create|unlock)-keychain": "p",
    "sqlcmd|bcp|osql|isql|ipmitool|zip|unzip|mosquitto_[ps]ub|mqtt": "P",
    "redis-cli|valkey-cli|keydb-cli": "a",
    r"ldap[a-z]+|add-(?:generic|internet)-password": "w",
    "login|influx|doctl|vercel|codecov": "t",
    "nuget|choco|enc": "k",
    "ssh-keygen": "NP",
    "snmp[a-z]+": "cAX",
    "secret set": "b",
}
"""For a program or subcommand, the short options whose value is a secret."""
_ATTACHED_PASSWORD = re.compile(r"(?:mysql|mariadb)[\w-]*|7z[arz]?|rar|unrar")
"""These take `-pSECRET`. After `-p` and a space comes a database or an archive."""
_USER_AND_PASSWORD = re.compile(r"-[A-Za-z]*[uUaE]|--(?:proxy-)?user|--(?:\w+-)?creds|--cert")
_HTTP_CLIENT = re.compile(
    r"curl|https?|xh|lftp|smbclient|rpcclient|skopeo|podman|buildah|etcdctl|ab|hey|svn|wget"
)
_ORACLE_CLIENT = re.compile(r"sqlplus|sqlldr|expdp|impdp|rman")
_POSITIONAL_SECRET = re.compile(
    r"(?:^| )(?:vault login|htpasswd -\w*b\w* \S+ \S+|htpasswd -\w*(?:nb|bn)\w* \S+"
    r"|rabbitmqctl (?:add_user|change_password) \S+|(?:redis|valkey)-cli .*(?i:auth|requirepass)"
    r"|mysqladmin .*password|mc alias set \S+ \S+ \S+|wpa_passphrase \S+|net user \S+"
    r"|cf auth \S+|net use .*/user:\S+|ConvertTo-SecureString(?: -String)?"
    r"|nuget setapikey|add-authtoken|gem signin|cargo login|config set --secret \S+)$"
)
_SETTER = re.compile(r"set|config|setx|setenv|ENV|put|add")
_READS_SECRET_FROM_STDIN = re.compile(
    r"--with-(?:api-key|token)|--(?:password|token|key|passphrase|secret)-(?:stdin|fd)|kinit"
    r"|(?<!etc/)passwd|sudo (?:-\w+ )*-\w*S|secrets? (?:set|put|create|versions add)|env add"
    r"|(?<!\S)(?<!ssh )login(?!\S)|cryptsetup|secret-tool store|pass insert|-pass\w* stdin"
    r"|credential(?:-\w+)? (?:approve|store)"
)
_READS_TEXT_FROM_STDIN = re.compile(r"(?:ba|z|da|k)?sh|python[\d.]*|node|xargs|e?grep|rg|tee|cat")
"""The input of these is a script or data, whatever their arguments are."""
_USER_OPTION = re.compile(r"(?:-u ?|--user[ =])[\w.@-]+:(?=[^\s/.:]{6,}$)")
_TAKES_USER_AND_GROUP = re.compile(r"docker(?:-compose)?|podman|nerdctl|git|rsync")
_KEYWORD = re.compile(
    "|".join(
        [
            *_PASSWORD_OPTIONS,
            *(pattern.pattern for pattern in (_ATTACHED_PASSWORD, _HTTP_CLIENT, _ORACLE_CLIENT)),
            "ConvertTo-SecureString|sudo|kinit|cryptsetup|rabbitmqctl|mc|net|ngrok|wpa_passphrase|vercel",
        ]
    )
)
_SECRET_WORD = re.compile(r"pass|secret|token|key|cred|auth|pw|PASS|SECRET|TOKEN|KEY|Token|Key")
_COMMAND_SYNTAX = re.compile(
    r" (?:-[A-Za-z-]|<<|\| |set|config |login |use |user |add|change_|AUTH |auth |\w+/)"
    r"|\|\w|ENV |set[xe]|wpa_pass"
)
_LINE_END = re.compile(r"\n(?<!\\\n)|\Z")
_WORD = re.compile(
    rf"""(?P<operator><<<|<<-?|[;&|\n]++|\$\(|[()`])|\\\n|(?:{QUOTED_VALUE})(?![^\s;&|)])"""
    r"""|(?P<bare>(?:[^\s;&|()`<"'\\]|\\.|"[^"\n]{0,4096}+"|'[^'\n]{0,4096}+')++)"""
)
_LONG_OPTION = re.compile(r"--?[A-Za-z][\w-]{2,63}")
_PORTS = re.compile(r"(?:[\d.]{1,15}:){0,2}\d{1,5}(?:/tcp|/udp)?")
_MAX_NESTING = 3
_MAX_COMMAND_WORDS = 64


def find_command_secrets(text: str, extra_names: tuple[str, ...]) -> Iterator[Span]:
    """Search each line that has the syntax of a command and a word that suggests a secret."""
    line_end = 0
    while syntax := _COMMAND_SYNTAX.search(text, line_end):
        line_start = max(text.rfind("\n", line_end, syntax.start()), line_end)
        while line_start > line_end and text[line_start - 1] == "\\":
            line_start = max(text.rfind("\n", line_end, line_start), line_end)
        line_end = next(_LINE_END.finditer(text, syntax.end())).start()
        line = text[line_start:line_end]
        if (
            " --" in line
            or " -u " in line
            or _SECRET_WORD.search(line)
            or any(map(_is_keyword, re.findall(r"[\w-]{2,32}+", line)))
        ):
            yield from _find_in_line(text, extra_names, line_start, line_end)


@lru_cache(maxsize=8192)
def _is_keyword(word: str) -> bool:
    return bool(_KEYWORD.fullmatch(word))


def _find_in_line(
    text: str, extra_names: tuple[str, ...], start: int, end: int, depth: int = 0
) -> Iterator[Span]:
    """Split `text[start:end]` into commands, and search quoted words too, as for `ssh host "…"`.

    This accepts any text, including prose with a command in it, which a shell parser would not.
    """
    words: list[Word] = []
    previous: list[Word] = []
    for match in _WORD.finditer(text, start, end):
        if match.lastgroup == "operator" and not match[0].startswith("<<"):
            yield from _find_in_command(text, words, previous, extra_names)
            words, previous = [], words if match[0] == "|" else []
        elif match.lastgroup:
            span = get_value_span(match)
            words.append(Word(text[span.start : span.end], span.start))
            if " " in words[-1].text and depth < _MAX_NESTING:
                inner = _strip_prefix(words[-1]) if match.lastgroup == "bare" else span
                yield from _find_in_line(text, extra_names, *inner, depth + 1)
    yield from _find_in_command(text, words, previous, extra_names)


def _strip_prefix(word: Word) -> Span:
    """Return the span between the outer quotes of a word such as `cmd="a b"`."""
    quoted = re.search(QUOTED_VALUE, word.text)
    start, end = get_value_span(quoted) if quoted else (0, 0)
    return Span(word.start + start, word.start + end)


def _find_in_command(
    text: str, words: list[Word], piped_from: list[Word], extra_names: tuple[str, ...]
) -> Iterator[Span]:
    if not words:
        return
    for index, offset in find_argument_secrets([word.text for word in words], extra_names):
        word = words[index]
        value = word.text[offset:]
        quote_count = int(len(value) > 2 and value[0] == value[-1] and value[0] in "'\"")
        yield Span(word.start + offset + quote_count, word.start + len(word.text) - quote_count)
    redirects = [index for index, word in enumerate(words[:-1]) if word.text.startswith("<<")]
    is_script = _READS_TEXT_FROM_STDIN.fullmatch(words[0].text.rpartition("/")[2])
    if not (redirects or piped_from) or (is_script and all(w.text != "-c" for w in words)):
        return
    if not _READS_SECRET_FROM_STDIN.search(" ".join(w.text for w in words[:_MAX_COMMAND_WORDS])):
        return
    inputs = [words[index + 1] for index in redirects if words[index].text == "<<<"]
    if len(piped_from) > 1 and any(word.text in ("echo", "printf") for word in piped_from[:-1]):
        inputs.append(piped_from[-1])
    has_here_document = redirects or any(word.text in ("<<", "<<-") for word in piped_from)
    if not inputs and has_here_document:  # a here-document's first line
        line_end = words[-1].start + len(words[-1].text)
        if body := re.compile(r"""["']?\n\s*(\S+)\n""").match(text, line_end):
            inputs.append(Word(body[1], body.start(1)))
    for word in inputs:
        if is_literal(word.text):
            offset = word.text.find(":") + 1 if any(w.text == "chpasswd" for w in words) else 0
            yield Span(word.start + offset, word.start + len(word.text))


def find_argument_secrets(
    arguments: Sequence[str], extra_names: tuple[str, ...]
) -> Iterator[tuple[int, int]]:
    """Yield the index of each argument that ends in a secret, and the secret's offset in it."""
    if len(arguments) < 2:
        return
    names = {argument.rpartition("/")[2] for argument in arguments[:_MAX_COMMAND_WORDS]}
    names |= {f"{a} {b}" for a, b in pairwise(arguments[:4])}
    names = {name for name in names if len(name) <= 64}
    short_options = ""
    for index, (previous, argument) in enumerate(pairwise(["", *arguments])):
        # An option follows its program, so `mkdir -p login` has no password option.
        if 0 < index < _MAX_COMMAND_WORDS:
            short_options = _update_password_options(short_options, arguments, index - 1)
        offset = _find_offset(arguments, index, previous, names, short_options, extra_names)
        if offset is not None and is_literal(argument[offset:].strip("'\"")):
            yield index, offset


def _update_password_options(short_options: str, arguments: Sequence[str], index: int) -> str:
    """Return the password options that apply after `arguments[index]`."""
    previous, argument = arguments[index - 1] if index else "", arguments[index]
    program = argument.rpartition("/")[2][:64]
    if program == "ssh":  # its `-p` and `-t` are not those of `sshpass` or of a subcommand
        return ""
    if program == "login" and (program != argument or re.fullmatch(r"ssh|rg|grep|-\w", previous)):
        # A path, a host, a search pattern or an option's value, and not a subcommand.
        return short_options
    subcommand = f"{previous[:32]} {argument[:32]}"
    return short_options + _get_password_options(program) + _get_password_options(subcommand)


@lru_cache(maxsize=8192)
def _get_password_options(name: str) -> str:
    return "".join(
        options for pattern, options in _PASSWORD_OPTIONS.items() if re.fullmatch(pattern, name)
    )


def _has_name(names: set[str], pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, names))


def _find_offset(
    arguments: Sequence[str],
    index: int,
    previous: str,
    names: set[str],
    short_options: str,
    extra_names: tuple[str, ...],
) -> int | None:
    argument = arguments[index]
    if argument.startswith("<<"):
        return None
    option = "" if argument.startswith("-") else f"{previous} "
    login = _USER_OPTION.match(option + argument)
    if login and not _has_name(names, _TAKES_USER_AND_GROUP):
        return login.end() - len(option)
    if argument.startswith("-"):
        if "secret" in names and (literal := re.match(r"--from-literal=[^=]+=", argument)):
            return literal.end()
        if argument[1:2] == "p" and _has_name(names, _ATTACHED_PASSWORD):
            return 2
        if len(argument) > 2 and argument[1] in short_options:
            is_flags = argument[1:].isalpha() and len(argument) <= 9  # or a word, as `-password`
            return None if is_flags else 2 + (argument[2] == "=")
        login = re.match(r"(?:-u|--(?:proxy-)?user=)[^:]*:", argument)
        return login.end() if login and _has_name(names, _HTTP_CLIENT) else None
    if previous.startswith("-"):
        if len(previous) == 2 and previous[1] in short_options:
            return None if previous == "-p" and _PORTS.fullmatch(argument) else 0
        if _USER_AND_PASSWORD.fullmatch(previous) and _has_name(names, _HTTP_CLIENT):
            login = re.match(r"[^:%,]*[:%,](?!//)", argument)
            is_token = login and login.end() == len(argument)  # `-u TOKEN:`
            return 0 if is_token else login and login.end()
        if previous == "--from-literal" and "secret" in names:
            return argument.find("=") + 1
        if previous in ("-b", "--cookie") and "curl" in names:  # without `=`, it is a file
            return argument.find("=") + 1 or None
        if previous == "--secret-id" and "secretsmanager" in names:  # a name, unlike Vault's
            return None
        if argument.startswith("pass:"):
            return len("pass:")
        if _LONG_OPTION.fullmatch(previous) and "://" not in argument:
            is_secret = is_secret_name(previous, extra_names) or previous.endswith(
                ("storepass", "keypass", "requirepass", "masterauth", "-pw")
            )
            is_key = previous.endswith("key") and looks_random(argument, 16)
            is_named_value = previous in ("--value", "--body") and any(
                "secret" in name.lower() or name == "SecureString" for name in names
            )
            if (is_secret and not re.match(r"\w+=.*[;,]", argument)) or is_key or is_named_value:
                return 0
    if "/" in argument and _has_name(names, _ORACLE_CLIENT):
        login = re.match(r"\w+/(?!\w+\.sql)", argument)
        return login and login.end()
    if index >= 2 and _SETTER.fullmatch(arguments[index - 2]) and "=" not in previous:
        is_last = index + 1 == len(arguments) or arguments[index + 1].startswith("-")
        return (
            0 if is_last and len(previous) > 7 and is_secret_name(previous, extra_names) else None
        )
    if 0 < index < 12 and _POSITIONAL_SECRET.search(" ".join(arguments[:index])[-256:]):
        return None if "=" in argument else 0
    return None
