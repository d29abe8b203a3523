"""Questions and SPARQL, from the palette."""

from tests.tui.driver import open_console


async def test_question_follows_slider_and_row_opens_receipt(bank, revocation_scenario):
    _, revocation, _ = revocation_scenario
    async with open_console(bank.as_person("h-kim")) as console:
        await console.submit_dialog(":", "agents-on-withdrawn")
        assert f"#{revocation}" in console.dialog
        assert "mandate.revoke" in console.dialog
        await console.press_keys("enter")
        assert "under review" in console.dialog
        await console.press_keys("escape")
        await console.submit_dialog("t", "12:03")
        assert "No rows" in console.dialog
        assert "AS OF" in console.header
        await console.press_keys("f")
        assert "mandate-101" in console.dialog
        await console.press_keys("escape", "h")
        assert "AS OF" in console.header and console.app.screen is console.app.main_screen


async def test_question_prompts_for_parameter(bank, revocation_scenario):
    async with open_console(bank.as_person("h-kim"), (80, 24)) as console:
        await console.submit_dialog(":", "who-authorised")
        await console.press_keys("enter")
        assert "needs request=" in console.dialog
        await console.type_text("req-420")
        await console.press_keys("enter")
        assert "PERMIT" in console.dialog
        await console.press_keys("z")
        assert "issued_by h-alex" in console.dialog


async def test_sparql_retains_invalid_query_and_escapes_results(bank, revocation_scenario):
    permit, _, _ = revocation_scenario
    async with open_console(bank.as_person("h-kim")) as console:
        await console.submit_dialog(":", "sparql")
        await console.type_text("SELECT ?d ('[/\\u202e' AS ?x) { ?d gov:outcome 'PERMIT'")
        await console.press_keys("enter")
        assert "cannot use the query" in console.dialog
        await console.press_keys("}", "enter")
        assert f"decision:{permit} [/<U+202E>" in console.dialog
        await console.press_keys("enter")
        assert "h-alex" in console.dialog
        assert "USD 420.00" in console.dialog


async def test_fractional_cents_keep_unit(bank):
    async with open_console(bank.owner) as console:
        await console.submit_dialog(":", "sparql")
        await console.type_text("SELECT (42000.5 AS ?mean_cents) ('USD' AS ?currency) {}")
        await console.press_keys("enter")
        assert "42000.5 cents USD" in console.dialog
