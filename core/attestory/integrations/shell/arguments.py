"""Split a program's arguments into options and operands."""

import re
from collections.abc import Iterator


class Arguments:
    def __init__(self, words: list[str], value_options: str = "") -> None:
        """`value_options` is a regular expression for the options that take a value."""
        self.pairs = list(_split_options(words, value_options))
        """Each option with its value. An operand is the value of the option `""`."""
        self.operands = self.get_values("")

    def get_values(self, *names: str) -> list[str]:
        return [value for name, value in self.pairs if name in names]

    def has_option(self, *names: str) -> bool:
        return any(name in names for name, _ in self.pairs)

    def has_abbreviation(self, *names: str) -> bool:
        """As `has_option`, for programs that accept a prefix of a long option."""
        prefixes = [option for option, _ in self.pairs if len(option) > 3]
        return self.has_option(*names) or any(n.startswith(p) for n in names for p in prefixes)


def _split_options(words: list[str], value_options: str) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            yield word, ""
            yield from (("", operand) for operand in remaining)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            takes_next = not equals and re.fullmatch(value_options, name)
            yield name, next(remaining, "") if takes_next else value
        elif word.startswith("-") and word != "-":
            for index, letter in enumerate(word[1:], 2):
                if re.fullmatch(value_options, f"-{letter}"):
                    yield f"-{letter}", word[index:] or next(remaining, "")
                    break
                yield f"-{letter}", ""
        else:
            yield "", word
