"""The kinds of node that extraction writes, as `fixtures/general/schema.yaml` declares them."""

ENTITY, RELATION, CLAIM, EVIDENCE, DOCUMENT = "entity", "relation", "claim", "evidence", "document"
EXTRACTION_KINDS = (ENTITY, RELATION, CLAIM, EVIDENCE, DOCUMENT)
OTHER_TYPE = "other"
"""The entity type used when none is specified."""
