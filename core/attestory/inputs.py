"""What a front end passes to `Workspace`: argument types, their parsers, defaults and limits.

The imports are lazy, so importing one name loads only the module that defines it.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

lazy from attestory.authority.agents import Grant, GrantAgent, RevokeGrant
lazy from attestory.authority.keys import Key, parse_public_key, read_public_key
lazy from attestory.authority.ledger_config import SetRecoveryKey
lazy from attestory.authority.mandates import RevokeMandate
lazy from attestory.authority.names import check_names
lazy from attestory.authority.state import AUDITOR, BUILT_IN_ROLES, OWNER
lazy from attestory.authority.statement import Act
lazy from attestory.client.base import ProgressCallback
lazy from attestory.extract.documents import read_document
lazy from attestory.extract.models import DEFAULT_TIMEOUT_SECONDS, Model
lazy from attestory.extract.pipeline import ExtractionOptions
lazy from attestory.gate.request_stream import iter_request_batches
lazy from attestory.graph.files import RdfFormat, infer_format
lazy from attestory.graph.questions import Question, get_question, load_questions, parse_parameters
lazy from attestory.ledger.entry import DEFAULT_TENANT
lazy from attestory.ledger.trust import Evidence
lazy from attestory.memory.acts import CURATOR_ROLES, SetSchema
lazy from attestory.memory.batch import read_batch
lazy from attestory.memory.gaps import DeclineGap, MapGap
lazy from attestory.memory.kinds import EVIDENCE
lazy from attestory.memory.planner import WRITER_ROLES
lazy from attestory.memory.schema import read_schema
lazy from attestory.operations.queries import get_hold_summary
lazy from attestory.operations.webhook_formats import WebhookFormat
lazy from attestory.parsing.input_files import format_suggestion, read_text
lazy from attestory.policy.document import Policy
lazy from attestory.queries.context import parse_position
lazy from attestory.queries.filter import FIELDS, join_arguments
lazy from attestory.queries.gaps import DEFAULT_MIN_SCOPES
lazy from attestory.queries.timeline import MAX_PAGE_SIZE
lazy from attestory.storage.anchor_registry import DEFAULT_RETAIN_DAYS
lazy from attestory.storage.output_files import stage_file
lazy from attestory.verification.verifier import read_evidence
