"""The base class of the Contradictions and Gaps panes: a keyword filter and role checks."""

from collections.abc import Sequence

from attestory.errors import NotAllowed
from attestory.results import Explanation
from attestory_console.render.labels import StatusLabel, build_notice
from attestory_console.render.layout import Document
from attestory_console.tui.panes.pane import Pane


class MemoryPane(Pane):
    def check_filter(self, text: str) -> object:
        return None

    def build_filter_help(self) -> Document:
        return Document().add_paragraph(
            ("Show only the rows that have all of these words.", "muted")
        )

    def build_memory_empty_notice(self, title: str, hint: str) -> Document:
        return self.build_empty_notice(
            f"{title} then", build_notice(StatusLabel("○", title, "accent"), hint)
        )

    def read_entry(self, seq: int, as_of: str | None) -> Explanation | None:
        """Return entry `seq`. Blocking.

        Return None if the user, such as an approver, may read memory but not the ledger.
        """
        try:
            return self.workspace.explain(f"@{seq}", as_of)
        except NotAllowed:
            return None

    def get_write_refusal(self, roles: Sequence[str]) -> str | None:
        user = self.session.status.me if self.session.status else None
        missing_role_reason = (
            None if user and user.has_role(*roles) else f"it needs the {' or '.join(roles)} role"
        )
        return self.session.read_only_reason or missing_role_reason
