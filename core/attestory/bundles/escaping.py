"""Escape stored text for HTML and for spreadsheets."""

import html
import re

# A fixed list, because Unicode tables differ between Python versions and a report must not.
_INVISIBLE_PATTERN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u2028-\u202e\u2060-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\uffff"
    r"\U000e0000-\U000e0fff]"
)
# Where a comma is the decimal sign, a spreadsheet starts a new cell at each semicolon.
_FORMULA_START_PATTERN = re.compile(
    r'^(?=\s*[0-9.])|(?:^|(?<=;))(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])'
)


class Html(str):
    """Trusted markup. Any other string is escaped."""

    __slots__ = ()


def escape_invisible(text: str) -> str:
    """Replace invisible and bidirectional control characters with text such as `<U+202E>`."""
    return _INVISIBLE_PATTERN.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


def join_html(*parts: object) -> Html:
    present = (part for part in parts if part is not None)
    return Html(
        "".join(
            piece if isinstance(piece, Html) else html.escape(escape_invisible(str(piece)))
            for piece in present
        )
    )


def render_tag(name: str, *children: object, **attributes: str) -> Html:
    attribute_text = "".join(
        f' {key.rstrip("_")}="{join_html(value)}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{attribute_text}>{join_html(*children)}</{name}>")


def escape_cell(text: str | None) -> str:
    """Insert an apostrophe where a spreadsheet would parse a formula, a number or a date."""
    return _FORMULA_START_PATTERN.sub("'", escape_invisible(text or ""))
