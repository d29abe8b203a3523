"""Evaluate a script's statements without running them: variables, functions, pipes, redirections.

Each variable has a list of possible values. Each command returns its standard output, as far as
that is known, so that text can be followed into the program that acts on it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import prod

from attestory.integrations.shell import statements
from attestory.integrations.shell.environment import get_environment_value
from attestory.integrations.shell.filesystem import MAX_FILE_SIZE, FileSystem
from attestory.integrations.shell.syntax import ParseError
from attestory.integrations.shell.words import (
    FIELD_SEPARATOR,
    MAX_VALUE_COUNT,
    UNKNOWN,
    apply_operator,
)

_MAX_STATEMENT_COUNT = 50_000
_DECLARING_BUILTINS = ("export", "declare", "local", "readonly", "typeset")


class Interpreter(ABC):
    def __init__(self, files: FileSystem) -> None:
        self.files = files
        self.variables: dict[str, list[str]] = {}
        self.is_output_captured = False
        """Whether a pipe, substitution or file receives the current command's output."""
        self._functions: dict[str, statements.Statement] = {}
        self._called_functions: set[str] = set()
        self._call_stack: list[str] = []
        self._is_conditional = False
        self._statement_count = 0

    @abstractmethod
    def run_command(self, words: list[str], stdin: str | None, *, is_literal: bool = True) -> str:
        """Return the command's output. `is_literal` is false if an expansion gave its name."""

    def evaluate_script(self, script: str, stdin: str | None = None) -> str:
        return self._evaluate_statement(statements.parse_script(script), stdin)

    def evaluate_uncalled_functions(self) -> None:
        """A function may be called in a way that is not followed, such as by `export -f`."""
        for name in [name for name in self._functions if name not in self._called_functions]:
            self._call_function(name, [UNKNOWN], None)

    @contextmanager
    def enter_subshell(self, *, captures_output: bool = False) -> Iterator[None]:
        state = self.files.directories, self.variables, self.is_output_captured
        self.variables = dict(self.variables)
        self.is_output_captured |= captures_output
        try:
            yield
        finally:
            self.files.directories, self.variables, self.is_output_captured = state

    def set_arguments(self, arguments: list[str]) -> None:
        self.variables["@"] = [FIELD_SEPARATOR.join(arguments)]

    def get_values(self, name: str) -> list[str]:
        if name in self.variables:
            return self.variables[name]
        if name.isdecimal():
            return _select_element(self.variables.get("@", [UNKNOWN]), int(name) - 1)
        match name:
            case "":
                return [""]
            case "*":
                return self.get_values("@")
            case "PWD":
                return self.files.directories
            case "#" | "?" | "$" | "!" | "RANDOM":
                return ["0"]
        return [get_environment_value(name)]

    def _evaluate_statement(self, statement: statements.Statement, stdin: str | None) -> str:
        self._statement_count += 1
        if self._statement_count > _MAX_STATEMENT_COUNT:
            raise ParseError(f"the script has over {_MAX_STATEMENT_COUNT} statements")
        match statement:
            case statements.Assignment():
                self._assign_variable(statement)
            case statements.Function():
                self._functions[statement.name] = statement.body
            case statements.Pipeline():
                for stage in statement.stages:
                    with self.enter_subshell(captures_output=stage is not statement.stages[-1]):
                        stdin = self._evaluate_statement(stage, stdin)
                return stdin or ""
            case _:
                return self._evaluate_redirected(statement, stdin)
        return ""

    def _evaluate_redirected(
        self, statement: statements.Command | statements.Group, stdin: str | None
    ) -> str:
        output_files: list[tuple[str, bool]] = []
        for operator, word in statement.redirects:
            targets = self._expand_words([word])
            if operator == "<<<":
                stdin = " ".join(targets) + "\n"
            elif operator.endswith("&") and re.fullmatch(r"\d*-?", "".join(targets)):
                continue
            elif ">" in operator:
                self.files.record_access(targets, "write")
                if re.match(r"[1&]?>", operator):
                    output_files += [(target, ">>" in operator) for target in targets]
            else:
                self.files.record_access(targets, "read")
                stdin = "".join(map(self.files.read_text, targets))
        was_captured = self.is_output_captured
        self.is_output_captured |= bool(output_files)
        if isinstance(statement, statements.Group):
            output = self._evaluate_group(statement, stdin)
        else:
            output = self._evaluate_command(statement, stdin)
        self.is_output_captured = was_captured
        for path, appends in output_files:
            self.files.record_write(path, output, appends=appends)
        return "" if output_files else output

    def _evaluate_group(self, group: statements.Group, stdin: str | None) -> str:
        if group.kind == "subshell":
            with self.enter_subshell():
                return self._evaluate_group(statements.Group(*group.statements), stdin)
        was_conditional, directories = self._is_conditional, self.files.directories
        self._is_conditional |= group.kind == "conditional"
        output = "".join(
            [self._evaluate_statement(statement, stdin) for statement in group.statements]
        )
        self._is_conditional = was_conditional
        if group.kind == "conditional":
            self.files.directories = list(dict.fromkeys(self.files.directories + directories))
            output = output and UNKNOWN + output
        return _limit_length(output)

    def _evaluate_command(self, command: statements.Command, stdin: str | None) -> str:
        names = self._expand_word(command.words[0]) if command.words else [[]]
        arguments = self._expand_words(command.words[1:])
        previous_values = {a.name: self.variables.get(a.name) for a in command.assignments}
        for assignment in command.assignments:
            self._assign_variable(assignment)
        is_literal = all(isinstance(part, str) for word in command.words[:1] for part in word)
        output = ""
        for name in names:
            words = name + arguments
            if not words or (command.assignments and words[0] in _DECLARING_BUILTINS):
                return ""
            if words[0] in self._functions and words[0] not in self._call_stack:
                output += self._call_function(words[0], words[1:], stdin)
            else:
                output += self.run_command(words, stdin, is_literal=is_literal)
        for variable, values in previous_values.items():
            self.variables.pop(variable, None)
            self.variables |= {variable: values} if values else {}
        return output

    def _call_function(self, name: str, arguments: list[str], stdin: str | None) -> str:
        self._called_functions.add(name)
        self._call_stack.append(name)
        outer_arguments = self.get_values("@")
        self.set_arguments(arguments)
        try:
            return self._evaluate_statement(self._functions[name], stdin)
        finally:
            self.variables["@"] = outer_arguments
            self._call_stack.pop()

    def _assign_variable(self, assignment: statements.Assignment) -> None:
        name, values = assignment.name, self._expand_words(assignment.words) or [""]
        self.files.record_access(values, "stat")
        if assignment.kind == "array":
            values = [FIELD_SEPARATOR.join(values)]
        if assignment.appends and name in self.variables:
            separator = FIELD_SEPARATOR * (assignment.kind == "array")
            values = [old + separator + new for old in self.variables[name] for new in values]
        if self._is_conditional:
            values += self.variables.get(name, [])
        values = list(dict.fromkeys(map(_limit_length, values)))
        self.variables[name] = values if len(values) <= MAX_VALUE_COUNT else [UNKNOWN]

    def _expand_words(self, words: list[statements.Word]) -> list[str]:
        """A word with several possible values gives all of them, one after another."""
        return [field for word in words for fields in self._expand_word(word) for field in fields]

    def _expand_word(self, word: statements.Word) -> list[list[str]]:
        """Return the fields of each possible value of `word`."""
        choices = [self._expand_part(part) for part in word]
        if prod(map(len, choices)) > MAX_VALUE_COUNT:
            raise ParseError(f"a word has over {MAX_VALUE_COUNT} possible values")
        values = ["".join(parts) for parts in product(*choices)]
        if all(isinstance(part, str) for part in word):
            return [values]
        return [[field for field in value.split(FIELD_SEPARATOR) if field] for value in values]

    def _expand_part(self, part: str | statements.Parameter | statements.Substitution) -> list[str]:
        if isinstance(part, str):
            return [part]
        if isinstance(part, statements.Substitution):
            with self.enter_subshell(captures_output=True):
                output = self._evaluate_statement(part.body, None)
            if part.is_process:
                return [self.files.create_pipe(output)]
            values = [output.rstrip("\n") or UNKNOWN]
        else:
            operand = " ".join(self._expand_words([part.operand]))
            values = self.get_values(part.name)
            is_assigned = part.name in self.variables or part.name.isdecimal()
            if values == [UNKNOWN] and not is_assigned and part.operator in (":-", "-", ":=", "="):
                values = [""] if operand else values  # it is not in the environment
            if part.index.isdecimal():
                values = _select_element(values, int(part.index))
            values = [new for old in values for new in apply_operator(old, part.operator, operand)]
        if part.is_quoted:
            return values
        split_values = [value.split() for value in values]
        return [
            FIELD_SEPARATOR.join(fields) if len(fields) <= MAX_VALUE_COUNT else UNKNOWN
            for fields in split_values
        ]


def _select_element(arrays: list[str], index: int) -> list[str]:
    elements = (array.split(FIELD_SEPARATOR) for array in arrays)
    return [array[index] if 0 <= index < len(array) else UNKNOWN for array in elements]


def _limit_length(text: str) -> str:
    if len(text) > MAX_FILE_SIZE * 4:
        raise ParseError(f"a value is over {MAX_FILE_SIZE * 4} characters")
    return text
