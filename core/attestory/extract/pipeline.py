"""Read documents, call the model, ground its replies, and submit the items to memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from attestory.errors import BadInput
from attestory.extract import openclaw, prompt
from attestory.extract.batch_builder import BatchBuilder, Origin, compute_short_hash
from attestory.extract.documents import (
    Document,
    Passage,
    get_document_name,
    iter_document_paths,
    mask_document,
    read_document,
    split_passages,
)
from attestory.extract.entity_resolution import arbitrate_aliases
from attestory.extract.grounding import GroundingChecker
from attestory.extract.mentions import Mention
from attestory.extract.models import CallFailed, Model
from attestory.extract.openclaw import WikiPage
from attestory.extract.reply_cache import ReplyCache
from attestory.extract.terms import ExtractionTerms
from attestory.memory.batch import MAX_ITEMS
from attestory.memory.kinds import DOCUMENT
from attestory.operations import knowledge_graph, memory
from attestory.operations.registry import Caller
from attestory.parsing.input_files import Source
from attestory.queries.known_entities import Known
from attestory.queries.proposals import ItemResult, Plan

NO_MODEL = "none"


class ExtractionResult(Struct):
    document: str
    state: Literal["read", "unchanged", "skipped", "needs_model", "unreadable", "incomplete"]
    problems: list[str] = []
    items: list[tuple[str, ItemResult]] = []
    """The label of each item, and the gate's result for it."""


class ExtractionOptions(Struct, frozen=True, kw_only=True):
    apply: bool = False
    tenant: str | None = None
    review: bool = False
    """Hold every new relation and claim."""
    arbitrate: bool = False
    """Ask the model about names that share a word, if the rules find no match."""
    again: bool = False
    """Process documents that were already extracted, and ignore cached replies."""
    jobs: int = 4


class MemoryClient(Caller, Protocol):
    """The part of `Workspace` that an extraction uses."""

    @property
    def ingest(self) -> Callable[..., Plan]: ...


class Extraction:
    """One extraction run. The constructor calls no model; `iter_results` does the work."""

    def __init__(
        self,
        workspace: MemoryClient,
        paths: Iterable[Source],
        model: Model | None,
        options: ExtractionOptions,
    ) -> None:
        self._workspace, self._model, self._options = workspace, model, options
        self._terms = ExtractionTerms(
            workspace.call(memory.list_schemas), workspace.call(memory.list_gaps).rows
        )
        self._lookup_known = partial(
            knowledge_graph.find_known_entities.bind(workspace), tenant=options.tenant
        )
        self._skipped_results: list[ExtractionResult] = []
        self._pages: dict[str, WikiPage] = {}
        documents = list(self._read_documents(paths))
        self._pending_documents = list(
            self._select_unprocessed(sorted(documents, key=lambda pair: pair[1] is None))
        )
        self.call_count = sum(len(parts) for _, _, parts in self._pending_documents)
        if self.call_count:  # check write permission with a dry run before any text is sent
            probe_batch = {"source": "extract", "date": "2000-01-01", "nodes": {DOCUMENT: [{}]}}
            workspace.ingest(probe_batch, tenant=options.tenant)

    def _read_documents(
        self, paths: Iterable[Source]
    ) -> Iterator[tuple[Document, WikiPage | None]]:
        selected_files: dict[Path, bool] = {}
        for path in map(Path, paths):
            if not path.exists() and str(path) != "-":
                raise BadInput(f"{path}: there is no such file or directory")
            files = list(iter_document_paths(path)) if path.is_dir() else [path]
            if not files:
                raise BadInput(f"{path}: it has no .md or .txt file")
            for file in files:
                selected_files[file] = (
                    selected_files.get(file) or file == path or openclaw.is_memory_file(path, file)
                )
        for file, is_selected in selected_files.items():
            try:
                document = read_document(file)
                page = openclaw.parse_wiki_page(document)
            except BadInput as error:
                self._skipped_results.append(
                    ExtractionResult(get_document_name(file), "unreadable", [str(error)])
                )
                continue
            if page and (openclaw.has_facts(page) or openclaw.is_private(page.fields)):
                self._pages |= {name: page for name in page.ids if name}
            if page and openclaw.is_private(page.fields):
                reason = "its privacyTier marks it as private, so it is not imported"
                self._skipped_results.append(ExtractionResult(document.name, "skipped", [reason]))
            elif page and openclaw.has_facts(page):
                yield document, page
            elif privacy_mark := openclaw.find_privacy_mark(document, page):
                self._skipped_results.append(
                    ExtractionResult(document.name, "skipped", [privacy_mark])
                )
            elif is_selected:
                yield mask_document(document), None
            else:
                reason = (
                    "in an OpenClaw directory, only memory and wiki facts are read; "
                    "pass the file's path to read it"
                )
                self._skipped_results.append(ExtractionResult(document.name, "skipped", [reason]))

    def _select_unprocessed(
        self, documents: list[tuple[Document, WikiPage | None]]
    ) -> Iterator[tuple[Document, WikiPage | None, list[Passage]]]:
        ids = tuple(f"{DOCUMENT}:{document.sha256}" for document, _ in documents)
        processed_ids = set() if self._options.again else set(self._lookup_known((), (), ids).nodes)
        for node_id, (document, page) in zip(ids, documents, strict=True):
            if node_id in processed_ids:
                self._skipped_results.append(ExtractionResult(document.name, "unchanged"))
            elif page or self._model:
                processed_ids.add(node_id)
                yield document, page, [] if page else list(split_passages(document.text))
            else:
                self._skipped_results.append(ExtractionResult(document.name, "needs_model"))

    def iter_results(
        self, progress: Callable[[int], None] = lambda _: None
    ) -> Iterator[ExtractionResult]:
        """Yield a result per document. With `apply`, each is committed once its replies arrive."""
        yield from self._skipped_results
        options = self._options
        with ThreadPool(options.jobs) as pool:  # unlike an executor's, its threads let Ctrl-C leave
            replies = pool.imap(
                self._extract_mentions,
                [p for _, _, parts in self._pending_documents for p in parts],
            )
            builder, unsubmitted, completed_count = self._create_builder(), [], 0
            for document, page, parts in self._pending_documents:
                result = ExtractionResult(document.name, "read")
                mentions = (
                    list(openclaw.iter_mentions(page, self._pages, self._terms)) if page else []
                )
                for part, (passage_mentions, problem) in zip(
                    parts, islice(replies, len(parts)), strict=True
                ):
                    mentions += passage_mentions
                    if problem:
                        line_number = document.text.count("\n", 0, part.start) + 1
                        result.problems.append(f"from line {line_number}: {problem}")
                    progress(completed_count := completed_count + 1)
                model = None if page else self._model
                origin = Origin(document, model.name if model else NO_MODEL, prompt.PROMPT_VERSION)
                arbiter = partial(self._arbitrate_blocks, model, result) if model else None
                builder.add_mentions(origin, mentions, arbiter if options.arbitrate else None)
                if result.problems:
                    result.state = "incomplete"
                else:
                    builder.mark_complete(origin)
                if page and (count := openclaw.count_private_items(page, self._pages)):
                    result.problems.append(f"items marked as private and not imported: {count}")
                unsubmitted.append(result)
                if options.apply or len(builder.item_labels) + len(unsubmitted) > MAX_ITEMS // 4:
                    yield from self._submit_batch(builder, unsubmitted)
                    builder, unsubmitted = self._create_builder(), []
            yield from self._submit_batch(builder, unsubmitted)

    def _create_builder(self) -> BatchBuilder:
        return BatchBuilder(self._terms, self._lookup_known, review=self._options.review)

    def _extract_mentions(self, passage: Passage) -> tuple[list[Mention], str]:
        assert self._model is not None
        try:
            replies = ReplyCache(self._model, self._terms, refresh=self._options.again).get_replies(
                passage
            )
        except CallFailed as error:
            return [], str(error)
        mentions = (
            GroundingChecker(part, self._terms).iter_mentions(reply) for part, reply in replies
        )
        return list(chain.from_iterable(mentions)), ""

    def _arbitrate_blocks(
        self, model: Model, result: ExtractionResult, blocks: Sequence[tuple[Known, list[Known]]]
    ) -> list[list[str]]:
        def choose_aliases(entity: Known, block: list[Known]) -> list[str]:
            try:
                return arbitrate_aliases(model, entity, block)
            except CallFailed as error:
                # A written node cannot become an alias, so hold it for a person to decide.
                result.problems.append(f"comparing {entity.key}: {error}")
                return [other.key for other in block]

        with ThreadPool(self._options.jobs) as pool:
            return pool.starmap(choose_aliases, blocks, 1)

    def _submit_batch(
        self, builder: BatchBuilder, results: list[ExtractionResult]
    ) -> list[ExtractionResult]:
        if not builder.nodes:
            return results
        name, options = results[-1].document, self._options
        batch = {
            "source": name,
            # One scope per document, for gap ranking. It is hashed so that no slug matches it.
            "scope": compute_short_hash(str(Path(name).absolute())),
            "date": datetime.now(UTC).date().isoformat(),
            "source_class": "PROPOSED",
            "nodes": builder.nodes,
        }
        plan = self._workspace.ingest(
            batch, apply=options.apply, tenant=options.tenant, findings=builder.findings
        )
        by_name = {result.document: result for result in results}
        for item in plan.items:
            if not item.id.startswith(f"{DOCUMENT}:"):
                document, label = builder.item_labels.get(item.id, (name, item.id))
                by_name[document].items.append((label, item))
        return results
