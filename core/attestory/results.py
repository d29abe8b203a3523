"""The types of the values that `Workspace` returns. `attestory.inputs` has those that it takes.

The imports are lazy, so importing one name loads only the module that defines it.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

lazy from attestory.authority.mandates import Mandate, MandateState
lazy from attestory.authority.statement import Envelope
lazy from attestory.bundles.files import REPORT_FILE
lazy from attestory.bundles.model import PROVES
lazy from attestory.bundles.verification import BundleReport
lazy from attestory.client.evidence import Bundled
lazy from attestory.client.pagination import prefetch_pages
lazy from attestory.extract.pipeline import Extraction, ExtractionResult
lazy from attestory.gate.decision import Verdict
lazy from attestory.graph.answer import Answer, Cell
lazy from attestory.graph.terms import compact_iri
lazy from attestory.ledger.checkpoint import Checkpoint
lazy from attestory.ledger.trust import EXIT_CODES, Fault, Report
lazy from attestory.memory.findings import Finding
lazy from attestory.memory.findings import Verdict as MemoryVerdict
lazy from attestory.memory.schema import SchemaFiles
lazy from attestory.memory.state import Gap, Node
lazy from attestory.operations.anchors import AnchorStatus
lazy from attestory.operations.issuer_alerts import describe_alert
lazy from attestory.operations.ledger import Status
lazy from attestory.operations.statements import Recorded
lazy from attestory.operations.votes import Voted
lazy from attestory.queries.authority import AgentRow, MandateRow
lazy from attestory.queries.beliefs import BeliefDetail
lazy from attestory.queries.checklist import CheckRow
lazy from attestory.queries.citations import Cited
lazy from attestory.queries.context import Moment, Row
lazy from attestory.queries.contradictions import ContradictionRow, Side
lazy from attestory.queries.dependents import Dependents
lazy from attestory.queries.edges import Edge
lazy from attestory.queries.explanation import Circumstance, Explanation
lazy from attestory.queries.gaps import GapDetail, GapRow, Promotion
lazy from attestory.queries.hold_detail import HoldDetail
lazy from attestory.queries.proposals import Change, ItemResult, MemoryHold, Plan
lazy from attestory.queries.replay import Change as ReplayChange
lazy from attestory.queries.replay import Difference, Replayed
lazy from attestory.queries.review_queue import HoldRow
lazy from attestory.queries.revisions import Belief
lazy from attestory.queries.schema_impact import Breakage
lazy from attestory.queries.subgraph import Subgraph
lazy from attestory.queries.timeline import Breakdown, Bucket, Histogram, Page
lazy from attestory.state.snapshot import TrustStatus
