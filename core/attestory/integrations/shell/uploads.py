"""Commands that send a local file to another host."""

import re

from attestory.integrations.shell.arguments import Arguments

_CURL_VALUE_OPTIONS = (
    r"-[AbcdeFHKmoTuwxX]|--(?:data\S*|json|form|upload-file"
    r"|header|output|request|user|url|proxy|max-time)"
)
_LOOPBACK = r"(?:\w+://)?(?:(?:localhost|127\.\d+\.\d+\.\d+|\[::1\]|0\.0\.0\.0)(?::[\d\ufdd0]+)?|:\d+)(?:[/?].*)?"


def list_uploaded_files(program: str, words: list[str], stdin: str | None) -> list[str]:
    """Return the files sent beyond this machine. `-` is standard input."""
    match program:
        case "curl":
            arguments = Arguments(words, _CURL_VALUE_OPTIONS)
            hosts = arguments.operands + arguments.get_values("--url", "-x", "--proxy")
            paths = arguments.get_values("-T", "--upload-file") + [
                match[1]
                for option, value in arguments.pairs
                if (match := re.match(_get_file_syntax(option), value))
            ]
        case "wget":
            arguments = Arguments(words, "-[OoP]|--(?:(?:post|body)-file|header|method)")
            hosts, paths = arguments.operands, arguments.get_values("--post-file", "--body-file")
        case "http" | "https" | "xh":
            operands = [word for word in Arguments(words).operands if not word.isupper()]
            hosts = operands[:1]
            paths = [m[1] for w in operands[1:] if (m := re.fullmatch(r"[\w-]*(?::?=)?@(.+)", w))]
            paths += ["-"]
        case "nc" | "ncat" | "netcat":
            hosts, paths = Arguments(words, "-[wqp]").operands[:1], ["-"]
        case _:
            return []
    if all(re.fullmatch(_LOOPBACK, host) for host in hosts if not host.isdecimal()):
        return []
    return [path for path in paths if path != "-" or stdin is not None]


def _get_file_syntax(option: str) -> str:
    """Return a pattern for a value of `option` that names a file."""
    if option in ("-F", "--form"):
        return r'[^=]*=[@<]"?([^;"]+)'
    if option == "--data-urlencode":
        return r"[^=@]*@(.+)"
    return (
        "@(.+)" if option in ("-d", "--json", "--data", "--data-binary", "--data-ascii") else "(?!)"
    )
