"""Builders of ingest batches for the sales example."""

from attestory.fixtures.scenario import BANK_DIRECTORY

SALES = BANK_DIRECTORY.parent / "sales"


def make_note(tag, statement="They said so.", **fields):
    defaults = {
        "tag": tag,
        "statement": statement,
        "topic": "decision.budget",
        "companies": ["Globex"],
    }
    return {name: value for name, value in (defaults | fields).items() if value is not ...}


def make_batch(*notes, companies=(), **header):
    declared = [{"name": name} if isinstance(name, str) else name for name in companies]
    sections = {"declare": {"company": declared}, "nodes": {"note": list(notes)}}
    return {"source": "a call", "date": "2026-07-03", "team": "Harbour", **sections, **header}


def propose_notes(writer, *notes, **batch_options):
    """Propose a batch of `notes` and return the result of its last item."""
    return writer.propose(make_batch(*notes, **batch_options)).items[-1]


def get_item_actions(plan):
    return {item.id: item.action for item in plan.items}
