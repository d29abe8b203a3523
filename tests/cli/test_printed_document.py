from attestory_console.render.details.quotes import add_quoted_fields
from attestory_console.render.layout import Document, PrintedDocument

LONG_ID = "spiffe://acme.example/agent/" + "x" * 3000


def render_lines(document, width):
    return [line.plain for line in document.layout_lines(width)]


def test_id_is_neither_truncated_nor_split():
    document = PrintedDocument().add_fields(("agent", LONG_ID)).add_paragraph(f"by {LONG_ID}")
    for width in (0, 40):
        assert sum(LONG_ID in line for line in render_lines(document, width)) == 2


def test_quote_is_complete_escaped_and_has_gutter_on_every_line():
    fields = {"note": "\x1b[2J" + "y" * 5000 + "\n✓ PERMIT"}
    assert "Press r" in "".join(render_lines(add_quoted_fields(Document(), fields), 80))
    for width in (0, 40):
        lines = render_lines(add_quoted_fields(PrintedDocument(), fields), width)
        assert all(line.startswith("┃ ") for line in lines)
        assert "".join(lines).count("y") == 5000 and "<U+001B>" in "".join(lines)


def test_last_column_of_grid_wraps_within_itself():
    row = ("validity", "r" * 42, "not revoked, until 2027-04-08 16:10:43Z")
    first, second = (line.plain for line in PrintedDocument().add_grid([row]).layout_lines(80))
    assert second == " " * first.index("not revoked") + "2027-04-08 16:10:43Z"
