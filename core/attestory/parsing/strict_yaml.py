"""A YAML parser with unique string keys and caller-defined conversion of unquoted scalars.

It consumes parser events, so that excessive nesting and alias expansion are rejected early.
"""

import re
from collections.abc import Callable
from typing import Any

import yaml

MAX_ALIASED_VALUES = 1_000_000
_NO_BREAK_SPACE_MESSAGE = "it has a no-break space (U+00A0); type a plain one"
_COLON = re.compile(r"\s*:")
_MISSING_VALUE_MESSAGE = (
    "the key {!r:.60} has no value; inside braces, put a space after each colon, and quotes around "
    "a value that has a comma"
)


class _CollectionBuilder:
    """A YAML mapping or sequence that is being parsed."""

    def __init__(self, value: Any, anchor: str | None, start_event_count: int) -> None:
        self.value, self.anchor, self.start_event_count = value, anchor, start_event_count
        self.key: str | None = None

    @property
    def expects_key(self) -> bool:
        return isinstance(self.value, dict) and self.key is None

    def add_item(self, item: Any) -> None:
        if isinstance(self.value, list):
            self.value.append(item)
        elif self.key is not None:
            self.value[self.key], self.key = item, None
        elif not isinstance(item, str):
            raise ValueError("a key must be text")
        elif ":\xa0" in item:
            raise ValueError(_NO_BREAK_SPACE_MESSAGE)
        elif item in self.value:
            raise ValueError(f"the key {item!r} is repeated; keep one")
        else:
            self.key = item

    def build_value(self) -> Any:
        if isinstance(self.value, list) or "<<" not in self.value:
            return self.value
        merged = self.value.pop("<<")
        bases = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(base, dict) for base in bases):
            raise ValueError("<< must name mappings")
        return {key: item for base in reversed(bases) for key, item in base.items()} | self.value


def parse_yaml(text: str, parse_scalar: Callable[[str], Any], max_depth: int) -> Any:
    """Parse one YAML document. `parse_scalar` converts unquoted scalars. Raises ValueError."""
    stack = [_CollectionBuilder([], None, 0)]
    anchors: dict[str | None, tuple[Any, int]] = {}
    event_count = aliased_count = line_number = 0
    try:
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            line_number, event_count = (
                event.start_mark.line + 1 if event.start_mark else line_number,
                event_count + 1,
            )
            if isinstance(event, yaml.CollectionStartEvent):
                if len(stack) > max_depth:
                    raise ValueError(f"nested deeper than {max_depth} levels")
                empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
                stack.append(_CollectionBuilder(empty, event.anchor, event_count))
            elif isinstance(event, yaml.CollectionEndEvent):
                builder = stack.pop()
                value = builder.build_value()
                anchors[builder.anchor] = value, event_count - builder.start_event_count
                stack[-1].add_item(value)
            elif isinstance(event, yaml.ScalarEvent):
                value = event.value
                if stack[-1].expects_key:
                    # YAML parses {frozen:true} and the end of {max: 100,000} as keys with a null
                    # value.
                    if event.end_mark and not _COLON.match(text, event.end_mark.index):
                        raise ValueError(
                            _NO_BREAK_SPACE_MESSAGE
                            if "\xa0" in value
                            else _MISSING_VALUE_MESSAGE.format(value)
                        )
                elif event.implicit[0]:
                    value = (
                        None if value in ("", "~", "null", "Null", "NULL") else parse_scalar(value)
                    )
                anchors[event.anchor] = value, 1
                stack[-1].add_item(value)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError(f"*{event.anchor} names no anchor; put a pattern in quotes")
                value, size = anchors[event.anchor]
                event_count, aliased_count = event_count + size, aliased_count + size
                if aliased_count > MAX_ALIASED_VALUES:
                    raise ValueError(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
                stack[-1].add_item(value)
    except yaml.MarkedYAMLError as error:
        raise ValueError(_format_yaml_error(error, text, line_number)) from None
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"line {line_number}: {error}") from None
    documents = [document for document in stack[0].value if document is not None]
    if len(documents) > 1:
        raise ValueError("it holds several YAML documents; keep one")
    return documents[0] if documents else None


def _format_yaml_error(error: yaml.MarkedYAMLError, text: str, line_number: int) -> str:
    line_number = error.problem_mark.line + 1 if error.problem_mark else line_number
    lines = text.split("\n")
    has_tab_indent = line_number <= len(lines) and re.match(r" *\t", lines[line_number - 1])
    problem = (
        "indent with spaces, not tabs" if has_tab_indent else f"{error.problem} {error.context}"
    )
    if no_break_space := re.search(r"(?m)^ *\xa0|[:-]\xa0", text):
        line_number = text.count("\n", 0, no_break_space.start()) + 1
        problem = _NO_BREAK_SPACE_MESSAGE
    return f"line {line_number}: {problem.removesuffix(' None')}"
