"""One item of a write plan: its findings so far and the resulting action."""

from attestory.memory.batch import Item, parse_flag, to_text
from attestory.memory.entries import IngestRun, PlanAction
from attestory.memory.findings import Finding, Verdict
from attestory.memory.state import Content, MemoryState, Node, Revision, WriteAction

MAX_KEY_LENGTH = 512


class PlannedItem:
    def __init__(self, state: MemoryState, run: IngestRun, item: Item) -> None:
        self.run, self.item = run, item
        self.active_schema = state.find_schema(item.kind)
        self.kind = state.get_kind(item.kind)
        schema = self.active_schema.schema if self.active_schema else None
        scope_label = schema.scope_label if schema else "scope"
        self.scope = to_text(run.header.get("scope") or run.header.get(scope_label))
        node_scope = self.scope if schema and schema.identity == "scoped" else ""
        key = to_text(item.fields.get(self.kind.key))[: MAX_KEY_LENGTH + 1]
        self.node = Node(run.tenant, node_scope, item.kind[:MAX_KEY_LENGTH], key)
        self.latest_revision: Revision | None = state.revisions.get(self.node)
        self.content: Content | None = None
        self.findings: list[Finding] = []
        self.similar_to: list[str] = []
        self.waits_for: list[Node] = []
        self.is_unchanged = False
        self.hold_id: int | None = None

    def add_finding(self, check: str, verdict: Verdict, message: str) -> None:
        self.findings.append(Finding(check, self.node.id, verdict, message))

    def block_item(self, check: str, message: str) -> None:
        self.add_finding(check, Verdict.BLOCK, message)

    def require_approval(self, check: str, message: str) -> None:
        self.add_finding(check, Verdict.REQUIRE_APPROVAL, message)

    def get_flag(self, name: str) -> bool | None:
        return parse_flag(self.item.fields.get(name))

    @property
    def current_belief(self) -> Revision | None:
        return (
            self.latest_revision
            if self.latest_revision and not self.latest_revision.content.retracted
            else None
        )

    @property
    def replaced_revision(self) -> int:
        return self.latest_revision.number if self.latest_revision else 0

    @property
    def is_blocked(self) -> bool:
        return any(finding.is_blocking for finding in self.findings)

    @property
    def approval_findings(self) -> list[Finding]:
        """The findings that require a person's approval."""
        return [finding for finding in self.findings if finding.verdict is Verdict.REQUIRE_APPROVAL]

    @property
    def action(self) -> PlanAction:
        if self.is_blocked:
            return "blocked"
        if self.is_unchanged:
            return "unchanged"
        return "held" if self.approval_findings or self.waits_for else self.write_action

    @property
    def write_action(self) -> WriteAction:
        """The action that the revision records if the item is written."""
        assert self.content is not None
        if self.content.retracted:
            return "retract"
        if self.current_belief:
            return "supersede"
        return "create_unmapped" if self.content.unmapped else "create"
