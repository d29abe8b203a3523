"""Parse a bash script with tree-sitter-bash, and reject any tree that bash would not agree with.

The grammar differs from bash in known ways: it joins some lines, splits some words, reads `[` as
an expression and mishandles many here-documents. Each such construct is rewritten to an equivalent
that it parses correctly, and the script is parsed again. Any other anomaly is a `ParseError`.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

HEREDOC_MARKER = "\ufdd3"
"""A here-document becomes a redirection from this character and the document's index."""

_MAX_HEREDOC_COUNT = 200
_MAX_REWRITE_PASSES = 20
_QUOTED = rb"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\."""
_HEREDOC_OPERATOR = rb"""(?s)<<(-?)[ \t]*+((?:%b|[^\s;&|()<>'"\\])++)""" % _QUOTED
_REST_OF_LINE = rb"""(?s)(?:%b|(?<=\s)#[^\n]*+|\$\([^()\n]*+\)|(?!\$\()[^\n'"\\])*+""" % _QUOTED
_ENDS_IN_SEPARATOR = rb"(?:(?<!\\);|\s(?:then|else|do))$"
_BLANK = re.compile(rb"[ \t\n]*+")
_PLAIN_WORD = re.compile(rb"""(?:\\.|(?!\$[\w{])[^ \t\n;&|()<>'"`\\])*+\\?""", re.DOTALL)
_SINGLE_LINE_TYPES = frozenset(
    ("command", "declaration_command", "unset_command", "redirected_statement", "file_redirect",
     "herestring_redirect", "variable_assignment", "variable_assignments", "concatenation")
)  # fmt: skip
_RESERVED_WORDS = frozenset(b"{ } ! do done if then elif else fi case esac for while until".split())

type _Rewrite = tuple[int, int, bytes]


class ParseError(ValueError):
    """The script's commands cannot be determined from its text."""


class Heredoc(NamedTuple):
    body: str
    is_expanded: bool


@cache
def _load_parser() -> Parser:
    """The grammar's package imports `importlib.resources`, which is slow and unused here."""
    previous_mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        import tree_sitter_bash
    finally:
        sys.set_lazy_imports(previous_mode)
    return Parser(Language(tree_sitter_bash.language()))


def get_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def parse_tree(script: str, heredocs: list[Heredoc]) -> Node:
    """Return the root node of `script`, and append its here-documents to `heredocs`."""
    if "\0" in script:
        raise ParseError("the script contains a NUL character")
    source = script.encode(errors="replace") + b"\n"
    for _ in range(_MAX_REWRITE_PASSES):
        source = _extract_heredocs(source, heredocs)
        root = _load_parser().parse(source).root_node
        nodes = list(_walk_nodes(root))
        rewrites = sorted({*_find_rewrites(nodes, source)})
        if not rewrites:
            _check_tree(nodes, source)
            return root
        pieces, offset = [], 0
        for start, end, replacement in rewrites:
            if start >= offset:
                pieces += [source[offset:start], replacement]
                offset = end
        source = b"".join([*pieces, source[offset:]])
    raise ParseError(f"the script needs over {_MAX_REWRITE_PASSES} rewrite passes")


def _extract_heredocs(source: bytes, heredocs: list[Heredoc]) -> bytes:
    """Extract one at a time, because the tree is reliable only up to the first."""
    while b"<<" in source and (operator := _find_heredoc_operator(source)):
        line = re.compile(_REST_OF_LINE).match(source, operator.end())
        if not line or source[line.end() : line.end() + 1] != b"\n":
            raise ParseError("the start of a here-document's body is ambiguous")
        if len(heredocs) >= _MAX_HEREDOC_COUNT:
            raise ParseError(f"the script has over {_MAX_HEREDOC_COUNT} here-documents")
        delimiter = re.sub(rb"""\\(.)|'([^']*)'|"([^"]*)\"""", rb"\1\2\3", operator[2])
        is_expanded = delimiter == operator[2]
        indent = rb"\t*" if operator[1] else b""
        terminator = re.compile(rb"(?m)^%b%b(?:\n|(?=\)))|\Z" % (indent, re.escape(delimiter)))
        body_end = terminator.search(source, line.end() + 1)
        if body_end is None or b"$" in delimiter:
            raise ParseError("a here-document's delimiter is ambiguous")
        body = source[line.end() + 1 : body_end.start()]
        if is_expanded and re.search(
            rb"(?m)^%b$" % re.escape(delimiter), body.replace(b"\\\n", b"")
        ):
            raise ParseError("a here-document's delimiter contains a line continuation")
        if indent:
            body = re.sub(rb"(?m)^\t+", b"", body)
        redirect = f"<'{HEREDOC_MARKER}{len(heredocs)}'".encode()
        heredocs.append(Heredoc(body.decode(errors="replace"), is_expanded))
        source = source[: operator.start()] + redirect + line[0] + b"\n" + source[body_end.end() :]
    return source


def _find_heredoc_operator(source: bytes) -> re.Match[bytes] | None:
    root = _load_parser().parse(source).root_node
    for match in re.finditer(rb"(?<!<)<<(?!<)", source):
        node = root.descendant_for_byte_range(match.start(), match.end())
        parent_type = node.parent.type if node and node.parent else ""
        if node and node.type in ("<<", "<<-") and parent_type in ("heredoc_redirect", "ERROR"):
            return re.compile(_HEREDOC_OPERATOR).match(source, match.start())
    return None


def _is_opaque(node: Node) -> bool:
    """Whether `statements.py` reads the node from its text, and not from its children."""
    if node.type == "command_substitution":
        return node.children[0].type != "$("
    return node.type in ("expansion", "simple_expansion", "arithmetic_expansion")


def _walk_nodes(root: Node) -> Iterator[tuple[Node, str]]:
    """Yield each node with its parent's type. `Node.parent` searches from the root, and is slow."""
    pending = [(root, "")]
    while pending:
        node, parent_type = pending.pop()
        yield node, parent_type
        if node.type == "string":
            pending += [(c, node.type) for c in node.children if c.type == "command_substitution"]
        elif not _is_opaque(node):
            pending += [(child, node.type) for child in node.children]


def _list_gaps(node: Node, source: bytes) -> list[tuple[int, int]]:
    """Return the byte ranges between the children of `node`, which no token covers."""
    if node.type == "string" or _is_opaque(node):
        return []
    ranges = [(child.start_byte, child.end_byte) for child in node.children]
    if node.type == "program":
        ranges = [(0, 0), *ranges, (len(source), len(source))]
    return [(left[1], right[0]) for left, right in pairwise(ranges) if left[1] < right[0]]


def _find_rewrites(nodes: list[tuple[Node, str]], source: bytes) -> Iterator[_Rewrite]:
    for node, parent_type in nodes:
        start, end = node.start_byte, node.end_byte
        for gap_start, gap_end in _list_gaps(node, source):
            gap = source[gap_start:gap_end]
            if escape := re.search(rb"\\([ \t\n])", gap):
                replacement = b"" if escape[1] == b"\n" else b"'%b'" % escape[1]
                yield gap_start + escape.start(), gap_start + escape.end(), replacement
            elif b"\n" in gap and node.type in _SINGLE_LINE_TYPES and not node.has_error:
                # The grammar has joined two lines. What follows is misparsed until the next pass.
                if not re.search(_ENDS_IN_SEPARATOR, source[max(gap_start - 5, 0) : gap_start]):
                    yield gap_start, gap_start, b";"
                break
        next_byte = source[end : end + 1]
        match node.type:
            case "word" if source[start : start + 1] == b"\n":
                escape_offset = source.find(b"\\", start, end)
                yield escape_offset, escape_offset, b"''"
            case "comment" if parent_type in _SINGLE_LINE_TYPES and source[start - 1] in b" \t\n":
                yield start, end, b""
            case "$" if name := re.match(rb"[A-Za-z_]\w*|[\d@*#?!$-]", source[end : end + 256]):
                yield end, end + name.end(), b"{%b}" % name[0]
            case "$" if start < end:
                yield end - 1, end, b"" if next_byte == b'"' else b"'$'"
            case "[" if parent_type in ("test_command", "ERROR") and next_byte.isspace():
                yield start, end, b"test"
            case "==" | "=~" if parent_type == "command":
                yield start, end, b"'%b'" % source[start:end]
            case "{" if parent_type in ("compound_statement", "ERROR") and next_byte.strip():
                yield start, start, b"''"
            case "<" if next_byte == b">":
                yield start, end, b">"
            case "command_name" if keyword := re.match(
                rb"(?:time(?: -p)?|coproc|!) +(?!-)", source[start : start + 16]
            ):
                yield start, start + keyword.end(), b""
            case "for" if loop := re.match(rb"for \w+(?= do\s)", source[start : start + 80]):
                yield start + loop.end(), start + loop.end(), b";"
            case "!" if parent_type == "negated_command":
                yield start, end, b""


def _check_tree(nodes: list[tuple[Node, str]], source: bytes) -> None:
    if nodes[0][0].has_error:
        raise ParseError("the script has a syntax error")
    for node, _ in nodes:
        gaps = _list_gaps(node, source)
        text = source[node.start_byte : node.end_byte] if node.child_count < 2 else b""
        is_misparsed = (
            node.type == "heredoc_redirect"
            or (node.type == "word" and not _PLAIN_WORD.fullmatch(text))
            or (node.type == "command_name" and text in _RESERVED_WORDS)
            or (
                node.type == "ansi_c_string" and not re.fullmatch(rb"(?s)\$'(?:[^'\\]|\\.)*'", text)
            )
            or (
                node.type == "comment"
                and source[node.start_byte - 1 : node.start_byte] not in b" \t\n;&|("
            )
            or not all(_BLANK.fullmatch(source, *gap) for gap in gaps)
            or (node.type in _SINGLE_LINE_TYPES and any(b"\n" in source[a:b] for a, b in gaps))
        )
        if is_misparsed:
            raise ParseError(f"bash parses the {node.type} at byte {node.start_byte} differently")
