"""Actions that look up beliefs and vocabularies from any pane, as of the slider's time."""

from functools import partial

from attestory.errors import NotFound
from attestory.results import Belief, Node
from attestory_console.render.details.gap import describe_vocabularies
from attestory_console.render.details.history import describe_history
from attestory_console.render.layout import Document
from attestory_console.tui.dialogs.document import DocumentDialog
from attestory_console.tui.dialogs.palette import Choice, prompt_choice
from attestory_console.tui.dialogs.prompt import PromptDialog
from attestory_console.tui.panes.pane import Pane

_MAX_SEARCH_RESULTS = 200


def _open_history(pane: Pane, node: Node) -> None:
    workspace, as_of = pane.session.workspace, pane.session.as_of
    read = partial(workspace.belief, node.id, as_of, tenant=node.tenant, scope=node.scope)
    pane.app.push_screen(DocumentDialog(f"History of {node.id}", lambda: describe_history(read())))


def show_selected_history(pane: Pane) -> None:
    if nodes := pane.current_detail.beliefs if pane.current_detail else ():
        choices = [Choice(node.id, partial(_open_history, pane, node)) for node in nodes]
        prompt_choice(pane.app, "Select a belief", choices)
    else:
        find_belief(pane)


def find_belief(pane: Pane) -> None:
    workspace, as_of = pane.session.workspace, pane.session.as_of

    def search_beliefs(text: str) -> list[Belief]:
        """Search by id or by text. A search by id also finds a retracted belief."""
        if ":" in text and (revisions := workspace.belief(text, as_of).history):
            return [revisions[-1]]
        if matches := workspace.recall(text, as_of=as_of, limit=_MAX_SEARCH_RESULTS).beliefs:
            return matches
        raise NotFound(f"no belief matches{' at the selected time' if as_of else ''}")

    def show_matches(matches: list[Belief]) -> None:
        locations = [f"{belief.node.tenant} {belief.node.scope}" for belief in matches]
        has_multiple_locations = len(set(locations)) > 1
        choices = [
            Choice(
                f"{belief.id}  {belief.claim}",
                partial(_open_history, pane, belief.node),
                location * has_multiple_locations,
            )
            for belief, location in zip(matches, locations, strict=True)
        ]
        prompt_choice(pane.app, f"The newest {len(matches):,} that match", choices)

    help_text = Document().add_paragraph(
        ("note:acme_budget", "accent"), (", or words that it contains.", "muted")
    )
    pane.app.push_screen(
        PromptDialog("Find a belief", help_text, search_beliefs, show_matches, verb="find")
    )


def show_vocabulary(pane: Pane) -> None:
    workspace, as_of = pane.session.workspace, pane.session.as_of
    title = "Vocabulary at the selected time" if as_of else "Vocabulary"
    pane.app.push_screen(
        DocumentDialog(title, lambda: describe_vocabularies(workspace.schemas(as_of)))
    )
