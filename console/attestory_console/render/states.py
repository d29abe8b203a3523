"""The symbol and colour of each state in a command's output. It does not import Rich."""

_STATES_BY_COLOUR = {
    "green": (
        "✓",
        "verified permit passed active approved used promotable "
        "create create_unmapped supersede retract",
    ),
    "red": ("✗", "invalidated deny failed revoked rejected closed removed damaged blocked"),
    "yellow": ("◆", "unverified checking hold held open pending expired stale contradicted"),
}
_STATE_STYLES = {
    name: (symbol, colour)
    for colour, (symbol, names) in _STATES_BY_COLOUR.items()
    for name in names.split()
}


def format_state_label(name: str, label: str | None = None) -> tuple[str, str]:
    """Return the text and style of the state `name`. Its symbol makes colour unnecessary."""
    symbol, colour = _STATE_STYLES.get(name.lower(), ("·", ""))
    return f"{symbol} {label or name}", colour
