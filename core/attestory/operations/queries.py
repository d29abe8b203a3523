"""Read operations. `as_of` is a time (`2026-11-04T12:03Z`, `12:03`, `2h ago`) or `@seq`."""

from msgspec import Struct

from attestory.authority.state import READER_ROLES, RECORDS, Person, Record
from attestory.errors import NotAllowed, NotFound
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.policy.document import Policy
from attestory.queries import authority, dependents, explanation, review_queue, timeline
from attestory.queries.authority import AgentRow, MandateRow
from attestory.queries.comparison import list_differences
from attestory.queries.context import Moment
from attestory.queries.dependents import Dependents
from attestory.queries.explanation import Circumstance, Explanation
from attestory.queries.hold_detail import HoldDetail, get_hold_detail
from attestory.queries.review_queue import HoldRow, Queue
from attestory.queries.timeline import Breakdown, Histogram, Page


class PolicyRow(Struct, frozen=True):
    id: str
    sha256: str
    seq: int
    policy: Policy


@operation("moment", Access.PERSON)
def resolve_as_of(call: CallContext, as_of: str | None = None) -> Moment:
    """Return the entry number and the time to which `as_of` resolves."""
    return call.create_read_context(as_of).moment


@operation("timeline", Access.READER)
def get_timeline(
    call: CallContext,
    filter: str = "",
    as_of: str | None = None,
    offset: int | None = None,
    around: int | None = None,
    limit: int = 100,
) -> Page:
    """Return a page of entries matching `filter`.

    The page starts at `offset`, or surrounds entry `around`. By default it is the last page.
    """
    return timeline.get_page(call.create_read_context(as_of), filter, offset, around, limit)


@operation("step", Access.READER)
def step_timeline(
    call: CallContext, seq: int, by: int, filter: str = "", as_of: str | None = None
) -> int | None:
    """Return the matching entry `by` steps from `seq`, or null if there is none.

    Steps past the end stop at the end.
    """
    return timeline.find_adjacent_seq(call.create_read_context(as_of), filter, seq, by)


@operation("histogram", Access.READER)
def get_histogram(
    call: CallContext, buckets: int, filter: str = "", as_of: str | None = None
) -> Histogram:
    """Count the entries that match `filter`, and their denials, in `buckets` time intervals."""
    return timeline.build_histogram(call.create_read_context(as_of), filter, buckets)


@operation("breakdown", Access.READER)
def get_breakdown(call: CallContext, filter: str = "", as_of: str | None = None) -> Breakdown:
    """Count the decisions that match `filter`, by verdict, reason and agent."""
    return timeline.build_breakdown(call.create_read_context(as_of), filter)


@operation("explain", Access.READER)
def explain_entry(call: CallContext, id: str, as_of: str | None = None) -> Explanation:
    """Return an entry with the inputs to its verdict. `id` is `@seq` or a request id."""
    context = call.create_read_context(as_of)
    return explanation.explain_entry(context, explanation.resolve_seq(context, id))


@operation("compare", Access.READER)
def compare_state(call: CallContext, as_of: str) -> list[Circumstance]:
    """List the differences in authority, records, holds and memory between `as_of` and now."""
    return list_differences(call.create_read_context(as_of), call.create_read_context())


@operation("dependents", Access.READER)
def list_dependents(call: CallContext, seq: int, through: int) -> Dependents:
    """List the later verdicts that may depend on entries `seq` to `through`."""
    return dependents.find_dependents(call.create_read_context(), seq, through)


@operation("queue", Access.PERSON)
def get_queue(
    call: CallContext,
    filter: str = "",
    as_of: str | None = None,
    offset: int = 0,
    around: int | None = None,
    limit: int = 100,
) -> Queue:
    """Return a page of the open holds that the caller may decide or read.

    The page starts at `offset`, or surrounds hold `around`.
    """
    return review_queue.list_queue(
        call.create_read_context(as_of), filter, offset, around, min(limit, timeline.MAX_PAGE_SIZE)
    )


@operation("hold", Access.PERSON)
def get_hold(call: CallContext, id: int, as_of: str | None = None) -> HoldDetail:
    """Return the hold `id`, in any state, with its context."""
    return get_hold_detail(call.create_read_context(as_of), id)


@operation("hold_row", Access.PERSON)
def get_hold_summary(call: CallContext, id: int) -> HoldRow:
    """Return the current state of the hold `id`, with the `binding` that a vote signs."""
    context = call.create_read_context()
    return review_queue.build_hold_row(context, review_queue.get_readable_hold(context, id))


@operation("people", Access.READER)
def list_people(call: CallContext, as_of: str | None = None) -> list[Person]:
    """List every person, including those removed."""
    return call.create_read_context(as_of).state.people.values()


@operation("agents", Access.READER)
def list_agents(call: CallContext, as_of: str | None = None) -> list[AgentRow]:
    """List every agent, including those removed."""
    return authority.list_agents(call.create_read_context(as_of))


@operation("mandates", Access.PERSON)
def list_mandates(call: CallContext, as_of: str | None = None) -> list[MandateRow]:
    """List the logged mandates, with their state and budget usage."""
    return authority.list_mandates(call.create_read_context(as_of))


@operation("policy", Access.PERSON)
def get_policy(call: CallContext, as_of: str | None = None) -> PolicyRow:
    """Return the policy that is active now, or at `as_of`."""
    active_policy = call.create_read_context(as_of).state.config.policy
    if active_policy is None:
        raise NotFound("there is no policy yet; set one with `attestory policy set FILE`")
    return PolicyRow(
        active_policy.document.id, active_policy.sha256, active_policy.seq, active_policy.document
    )


@operation("records", Access.PERSON)
def list_records(
    call: CallContext, type: str | None = None, as_of: str | None = None
) -> list[Record]:
    """List the trusted records of `type`, or of every type."""
    if not call.person.has_role(RECORDS, *READER_ROLES):
        raise NotAllowed(f"{call.person.name} needs the records or auditor role to read this")
    all_records = call.create_read_context(as_of).state.records.values()
    return [r for r in all_records if call.person.can_access(r.tenant) and type in (None, r.type)]
