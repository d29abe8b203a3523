"""Convert a bash syntax tree to the statements that `interpreter.py` evaluates. Nothing is run."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tree_sitter import Node

from attestory.integrations.shell.syntax import (
    HEREDOC_MARKER,
    Heredoc,
    ParseError,
    get_text,
    parse_tree,
)
from attestory.integrations.shell.words import UNKNOWN, decode_ansi_c, expand_braces

type Word = list[str | Parameter | Substitution]
type Statement = Command | Group | Pipeline | Function | Assignment

_MAX_CLOSING_CANDIDATES = 64
_PART_MARKER = "\ufdd4"
_EXPANSION_TYPES = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_WORD_TYPES = ("word", "string", "raw_string", "ansi_c_string", "concatenation", *_EXPANSION_TYPES)
_SPECIAL = r"""(?s)\\([$`\\\n"])|`((?:[^`\\]|\\.)*+)`|\$([A-Za-z_]\w*+|[\d@*#?$!-])|\$[({]|`"""
_PARAMETER = r"(?s)([#!]?)(\w+|[@*#?$!-])(?:\[(.*?)\])?(:?[-=?+]|%%?|##?|//?|.?)(.*)"


class Parameter:
    """`${name[index] operator operand}`. The classes here are plain, to import quickly."""

    def __init__(self, name: str, is_quoted: bool) -> None:
        self.name, self.is_quoted = name, is_quoted
        self.index = self.operator = ""
        self.operand: Word = []


class Substitution:
    """`$(body)`, or with `is_process` the file name that `<(body)` gives."""

    def __init__(self, body: Group, is_quoted: bool, is_process: bool = False) -> None:
        self.body, self.is_quoted, self.is_process = body, is_quoted, is_process


class Assignment:
    def __init__(self, name: str, words: list[Word], kind: str, appends: bool = False) -> None:
        """`kind` is `scalar`, `array`, or `loop` for a variable that takes each word in turn."""
        self.name, self.words, self.kind, self.appends = name, words, kind, appends


class Command:
    def __init__(self, *words: Word) -> None:
        self.words = list(words)
        self.assignments: list[Assignment] = []
        self.redirects: list[tuple[str, Word]] = []
        """Each operator with its target. A here-document is `<<<` with its body."""


class Group:
    def __init__(self, *statements: Statement, kind: str = "sequence") -> None:
        """`kind` is `sequence`, `subshell`, or `conditional` for statements that may not run."""
        self.statements, self.kind = statements, kind
        self.redirects: list[tuple[str, Word]] = []


class Pipeline:
    def __init__(self, *stages: Statement) -> None:
        self.stages = stages


class Function:
    def __init__(self, name: str, body: Statement) -> None:
        self.name, self.body = name, body


def parse_script(script: str) -> Group:
    """Raise `ParseError` if the commands of `script` cannot be determined."""
    converter = _Converter()
    statements = converter.convert_script(script)
    if len(converter.used_heredocs) != len(converter.heredocs):
        raise ParseError("a here-document belongs to no command")
    return statements


class _Converter:
    def __init__(self) -> None:
        self.heredocs: list[Heredoc] = []
        self.used_heredocs: set[int] = set()

    def convert_script(self, script: str) -> Group:
        return self._convert_children(parse_tree(script, self.heredocs))

    def _convert_children(self, node: Node, kind: str = "sequence") -> Group:
        return Group(*map(self._convert_statement, node.named_children), kind=kind)

    def _convert_statement(self, node: Node, redirects: tuple[Node, ...] = ()) -> Statement:
        """The grammar attaches `redirects` to a list or pipeline; bash, to its last command."""
        children = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "redirected_statement" if body := node.child_by_field_name("body"):
                return self._convert_statement(body, (*children[1:], *redirects))
            case "list" | "pipeline":
                first = map(self._convert_statement, children[:-1])
                last = self._convert_statement(children[-1], redirects)
                if node.type == "pipeline":
                    return Pipeline(*first, last)
                is_fallback = any(child.type == "||" for child in node.children)
                return Group(*first, Group(last, kind="conditional") if is_fallback else last)
            case "command" | "redirected_statement":
                return self._convert_command([*children, *redirects])
            case "declaration_command" | "unset_command":
                return self._convert_command([node.children[0], *children, *redirects])
            case "file_redirect":  # `$(<file)`
                command = self._convert_command([node])
                command.words.append(["cat"])
                return command
        statement = self._convert_compound(node, children)
        if not redirects:
            return statement
        group, command = Group(statement), self._convert_command(list(redirects))
        if command.words:
            raise ParseError("a compound command has arguments")
        group.redirects = command.redirects
        return group

    def _convert_compound(self, node: Node, children: list[Node]) -> Statement:
        match node.type:
            case "comment":
                return Group()
            case "variable_assignment":
                return self._convert_assignment(node)
            case "subshell":
                return self._convert_children(node, "subshell")
            case "compound_statement" if node.children[0].type == "((":
                return Command([":"], self._scan_text(get_text(node)))
            case "compound_statement" | "variable_assignments" | "do_group" | "while_statement":
                return self._convert_children(node)
            case "if_statement" | "elif_clause" | "else_clause":
                return self._convert_children(node, "conditional")
            case "test_command":
                return Command(["test"], *self._list_operands(node))
            case "function_definition":
                return Function(
                    get_text(children[0]), self._convert_statement(children[1], (*children[2:],))
                )
            case "for_statement":
                words = self._convert_words(children[1:-1]) or [[Parameter("@", True)]]
                variable = Assignment(get_text(children[0]), words, "loop")
                return Group(variable, self._convert_statement(children[-1]))
            case "c_style_for_statement":
                header = " ".join(map(get_text, children[:-1]))
                counters = (Assignment(n, [["0"]], "loop") for n in re.findall(r"(\w+) ?=", header))
                expansions = Command([":"], self._scan_text(header))
                return Group(expansions, *counters, self._convert_statement(children[-1]))
            case "case_statement" | "case_item":
                values = node.children_by_field_name("value")
                words = [word for value in values for word in self._list_operands(value)]
                branches = [self._convert_statement(c) for c in children if c not in values]
                return Group(Command([":"], *words), *branches, kind="conditional")
        raise ParseError(f"a {node.type} is not a statement")

    def _list_operands(self, node: Node) -> Iterator[Word]:
        """Yield the words of a `[[ … ]]` expression or a `case` pattern."""
        if node.type in _WORD_TYPES or node.type == "process_substitution":
            yield from self._convert_words([node])
        elif node.type in ("regex", "extglob_pattern"):
            yield self._scan_text(get_text(node))
        else:
            for child in node.named_children:
                yield from self._list_operands(child)

    def _convert_command(self, nodes: list[Node]) -> Command:
        command, word_nodes = Command(), []
        for node in nodes:
            if node.type == "variable_assignment":
                command.assignments.append(self._convert_assignment(node))
            elif node.type.endswith("_redirect"):
                operator = next(child.type for child in node.children if not child.is_named)
                operands = [c for c in node.named_children if c.type != "file_descriptor"]
                targets = _group_adjacent(operands)
                if targets and not operator.endswith("-"):
                    command.redirects += self._convert_redirect(operator, targets.pop(0))
                word_nodes += [part for argument in targets for part in argument]
            else:
                word_nodes.append(node)
        command.words = self._convert_words(word_nodes)
        return command

    def _convert_redirect(self, operator: str, target: list[Node]) -> list[tuple[str, Word]]:
        marker = re.fullmatch(f"'{HEREDOC_MARKER}([0-9]+)'", get_text(target[0]))
        if not marker or int(marker[1]) >= len(self.heredocs):
            descriptor = target[0].prev_sibling and target[0].prev_sibling.prev_sibling
            prefix = get_text(descriptor) if descriptor and ">" in operator else ""
            return [(prefix + operator, word) for word in self._convert_words(target)]
        self.used_heredocs.add(int(marker[1]))
        body, is_expanded = self.heredocs[int(marker[1])]
        return [("<<<", self._scan_text(body) if is_expanded else [body])]

    def _convert_assignment(self, node: Node) -> Assignment:
        target, value = node.children[0], node.child_by_field_name("value")
        name, _, index = get_text(target).partition("[")
        appends = node.children[1].type == "+="
        if value and value.type == "array":
            elements = [child for child in value.named_children if child.type != "comment"]
            return Assignment(name, self._convert_words(elements), "array", appends)
        word = [part for part, _ in self._list_parts(value, is_quoted=True)] if value else []
        if index:
            return Assignment(name, [[_discard_value(self._scan_text(index))], word], "array", True)
        return Assignment(name, [word], "scalar", appends)

    def _convert_words(self, nodes: list[Node]) -> list[Word]:
        words: list[Word] = []
        for adjacent in _group_adjacent(nodes):
            parts = [part for node in adjacent for part in self._list_parts(node, is_quoted=False)]
            if not any(is_plain and "{" in str(part) for part, is_plain in parts):
                words.append([part for part, _ in parts])
                continue
            template = "".join(
                str(part) if is_plain else f"{_PART_MARKER}{index}{_PART_MARKER}"
                for index, (part, is_plain) in enumerate(parts)
            )
            for expanded in expand_braces(template):
                pieces = enumerate(expanded.split(_PART_MARKER))
                words.append([parts[int(text)][0] if i % 2 else text for i, text in pieces])
        return words

    def _list_parts(
        self, node: Node, *, is_quoted: bool
    ) -> Iterator[tuple[str | Parameter | Substitution, bool]]:
        """Yield each part of a word, and whether brace expansion applies to it."""
        text = get_text(node)
        match node.type:
            case "command_name" | "concatenation" | "translated_string":
                for child in node.children:
                    yield from self._list_parts(child, is_quoted=is_quoted)
            case "raw_string":
                yield text[1:-1], False
            case "ansi_c_string":
                yield decode_ansi_c(text[2:-1]), False
            case "string":
                yield from ((part, False) for part in self._convert_string(node))
            case "command_substitution" if node.children[0].type == "$(":
                yield Substitution(self._convert_children(node, "subshell"), is_quoted), False
            case "process_substitution":
                yield Substitution(self._convert_children(node, "subshell"), True, True), False
            case "arithmetic_expansion":
                yield _discard_value(self._scan_text(text.lstrip()[2:])), False
                yield "0", False
            case "expansion":
                yield self._convert_parameter(text.lstrip()[2:-1], is_quoted), False
            case "simple_expansion" | "command_substitution":
                yield from ((part, False) for part in self._scan_text(text.lstrip(), is_quoted))
            case _ if node.named_child_count and node.type != "brace_expression":
                raise ParseError(f"a {node.type} is not a word")
            case _:
                for index, piece in enumerate(re.split(rf"(?s)\\(.)|{_PART_MARKER}()", text)):
                    if piece and piece != "\n":
                        yield piece, index % 3 == 0

    def _convert_string(self, node: Node) -> Word:
        source, offset = node.text or b"", 1
        word: Word = [""]
        for child in node.named_children:
            if child.type in _EXPANSION_TYPES:
                start = child.end_byte - len((child.text or b"").lstrip()) - node.start_byte
                word += self._scan_text(source[offset:start].decode(errors="replace"))
                word += [part for part, _ in self._list_parts(child, is_quoted=True)]
                offset = child.end_byte - node.start_byte
        return word + self._scan_text(source[offset:-1].decode(errors="replace"))

    def _convert_parameter(self, text: str, is_quoted: bool) -> Parameter:
        if not (match := re.fullmatch(_PARAMETER, text)):
            raise ParseError("a parameter expansion has no name")
        prefix, name, index, operator, operand = match.groups("")
        parameter = Parameter(name, is_quoted)
        parameter.index, parameter.operator = index, operator
        word = self._scan_text(operand)
        parameter.operand = [re.sub("[\"']", "", p) if isinstance(p, str) else p for p in word]
        parameter.operand.append(_discard_value(self._scan_text(index)))
        if prefix:
            parameter.name, parameter.operator = "#" if prefix == "#" else UNKNOWN, ""
        return parameter

    def _scan_text(self, text: str, is_quoted: bool = True) -> Word:
        """Find the expansions in text that the grammar leaves unparsed, as in double quotes."""
        word: Word = []
        offset, special = 0, re.compile(_SPECIAL)
        while match := special.search(text, offset):
            word.append(text[offset : match.start()])
            offset = match.end()
            if match[1]:
                word.append(match[1].strip("\n"))
            elif match[2] is not None:
                body = self.convert_script(re.sub(r"\\([$`\\])", r"\1", match[2]))
                word.append(Substitution(Group(body, kind="subshell"), is_quoted))
            elif match[3]:
                word.append(Parameter(match[3], is_quoted))
            else:
                parts, offset = self._parse_expansion(text, match.start())
                word += parts
        return [*word, text[offset:]]

    def _parse_expansion(self, text: str, start: int) -> tuple[Word, int]:
        """Return the shortest valid expansion at `start` of `text`, and its end."""
        closing, end = "}" if text.startswith("${", start) else ")", start
        for _ in range(_MAX_CLOSING_CANDIDATES):
            if text[start] == "`" or not (end := text.find(closing, end) + 1):
                break
            heredoc_count = len(self.heredocs)
            with suppress(ParseError):
                root = parse_tree(f"x={text[start:end]}", self.heredocs)
                value = root.children[0].child_by_field_name("value")
                if root.child_count == 1 and value and value.type in _EXPANSION_TYPES:
                    return [part for part, _ in self._list_parts(value, is_quoted=True)], end
            del self.heredocs[heredoc_count:]
        raise ParseError("an expansion is not closed")


def _discard_value(word: Word) -> Parameter:
    """Return a part that runs the substitutions in `word` and expands to nothing."""
    parameter = Parameter("", is_quoted=False)
    parameter.operand = word
    return parameter


def _group_adjacent(nodes: list[Node]) -> list[list[Node]]:
    """Nodes with no blank between them are one word."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and groups[-1][-1].end_byte == node.start_byte:
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups
