"""The colour themes, and the named styles that all text uses."""

from functools import cache
from typing import NamedTuple

lazy from rich.console import Console
lazy from rich.theme import Theme

DARK, LIGHT, PLAIN = "attestory-dark", "attestory-light", "ansi-dark"


class ColorScheme(NamedTuple):
    background: str
    surface: str
    cursor: str
    rule: str
    muted: str
    text: str
    accent: str
    past: str
    good: str
    warn: str
    bad: str


COLOR_SCHEMES = {
    DARK: ColorScheme(
        *("#0f131a", "#181e29", "#222d40", "#364156", "#8d99ae", "#dde3ee"),
        *("#7ab4ff", "#c5a3ff", "#6fd6a0", "#f2c166", "#ff8585"),
    ),
    LIGHT: ColorScheme(
        *("#fcfbf8", "#f0eee8", "#e2eaf7", "#c5c6c9", "#5c6472", "#1d2330"),
        *("#1a5cbf", "#7040c0", "#136c40", "#875500", "#b8232c"),
    ),
}

_COLOR_NAMES = ("accent", "past", "good", "warn", "bad")
_PLAIN_STYLES = {
    **dict(zip(_COLOR_NAMES, ("blue", "magenta", "green", "yellow", "bold red"), strict=True)),
    **{"muted": "default", "rule": "dim", "cursor": "reverse", "resting": "bold"},
}


@cache
def get_theme_console(theme: str) -> Console:
    return Console(theme=build_rich_theme(theme), markup=False, emoji=False)


def build_rich_theme(theme: str) -> Theme:
    """Return the named styles of `theme`.

    Each colour has a bold `.strong` variant and a reversed `.chip` variant.
    """
    styles = _PLAIN_STYLES
    if scheme := COLOR_SCHEMES.get(theme):
        styles = {name: getattr(scheme, name) for name in (*_COLOR_NAMES, "muted", "rule")}
        styles |= {"cursor": f"on {scheme.cursor}", "resting": f"on {scheme.surface}"}
    strong = {f"{name}.strong": f"bold {styles[name]}" for name in (*_COLOR_NAMES, "muted")}
    chips = {f"{name}.chip": f"bold reverse {styles[name]}" for name in (*_COLOR_NAMES, "muted")}
    return Theme(styles | strong | chips)
