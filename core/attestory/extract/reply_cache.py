"""Request a model's reply to each passage once, and cache it on disk so that a run can resume."""

import hashlib
from contextlib import suppress

import msgspec

from attestory.extract import prompt
from attestory.extract.documents import Passage, split_passages
from attestory.extract.models import CutOff, Model
from attestory.extract.prompt import ExtractionReply
from attestory.extract.terms import ExtractionTerms
from attestory.paths import get_state_directory, write_private_file

_MIN_SPLIT_LENGTH = 500


class ReplyCache:
    def __init__(self, model: Model, terms: ExtractionTerms, *, refresh: bool = False) -> None:
        self._model, self._terms, self._refresh = model, terms, refresh

    def get_replies(self, passage: Passage) -> list[tuple[Passage, ExtractionReply]]:
        """Return the replies to `passage`.

        The passage is split further if a reply is truncated or at the item limit.
        """
        reply, can_split = (
            self._load_or_request(passage.text),
            len(passage.text) > _MIN_SPLIT_LENGTH,
        )
        item_limit = prompt.get_item_limit(passage.text)
        if reply and not (can_split and item_limit in (len(reply.entities), len(reply.relations))):
            return [(passage, reply)]
        parts = split_passages(passage.text, len(passage.text) * 2 // 3)
        return [
            r
            for start, text in parts
            for r in self.get_replies(Passage(passage.start + start, text))
        ]

    def _load_or_request(self, text: str) -> ExtractionReply | None:
        """Return the cached or newly requested reply to `text`, or None if it was truncated.

        The cache key omits the open gaps, since each applied document may add some.
        """
        model, terms = self._model, self._terms
        cache_key = [model.name, model.base_url, prompt.PROMPT_VERSION, terms.version, text]
        path = (
            get_state_directory()
            / "replies"
            / hashlib.sha256(msgspec.json.encode(cache_key)).hexdigest()
        )
        if not self._refresh:
            with suppress(OSError, ValueError):
                cached_reply: ExtractionReply | None = msgspec.json.decode(
                    path.read_bytes(), type=ExtractionReply | None
                )
                return cached_reply
        reply = None
        try:
            reply = model.request_reply(prompt.build_request(terms, text), ExtractionReply)
        except CutOff:
            if len(text) <= _MIN_SPLIT_LENGTH:
                raise
        write_private_file(path, msgspec.json.encode(reply))
        return reply
