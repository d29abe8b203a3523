"""Calls to a model, through its maker's SDK. They run in the caller's process, never a server's."""

import os
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from attestory.errors import BadInput, Unavailable

Shape = dict[str, Any]

TIMEOUT = 180.0
RETRIES = 3
MAX_TOKENS = 8192
_OLLAMA_PORT = 11434
_OLLAMA = f"http://localhost:{_OLLAMA_PORT}/v1"
_COMPLETE_STOP_REASONS = ("end_turn", "stop_sequence", "stop")
# The makers' error codes, and the messages that Anthropic sends with status 400 and no code.
_QUOTA_ERROR = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage|hard)_limit_(exceeded|reached)"
    r"|credit balance is too low|reached your specified (workspace )?API usage limits"
)


class Request(NamedTuple):
    name: str
    instructions: str
    example: tuple[str, str]
    material: str
    shape: Shape


class CallFailed(Unavailable):
    """This call failed, and the next may not."""


class CutOff(CallFailed):
    """There was more than the model could take in or give back."""


def text(longest: int) -> Shape:
    return {"type": "string", "maxLength": longest}


def listing(item: Shape, most: int) -> Shape:
    return {"type": "array", "items": item, "maxItems": most}


def record(**fields: Shape) -> Shape:
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


def _disable_quota_retry(response: Any) -> None:
    """Both SDKs would retry any 429, but an exhausted quota does not recover by waiting."""
    if response.status_code == 429 and _QUOTA_ERROR.search(
        response.read().decode(errors="replace")
    ):
        response.headers["x-should-retry"] = "false"


class Model:
    """`anthropic:NAME`, `openai:NAME` or `ollama:NAME`. `openai` also serves llama.cpp."""

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        *,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
    ) -> None:
        self.name, self.timeout = name, timeout
        self._provider, _, self._model = name.partition(":")
        if self._provider not in ("anthropic", "openai", "ollama") or not self._model:
            raise BadInput(f"write the model as anthropic:NAME, openai:NAME or ollama:NAME: {name}")
        if base_url is not None and not base_url.startswith(("http://", "https://")):
            raise BadInput(f"the base URL must start with http:// or https://: {base_url}")
        maker = "anthropic" if self._provider == "anthropic" else "openai"
        key = os.environ.get(f"{maker.upper()}_API_KEY")
        if self._provider == "ollama":
            base_url, key = base_url or _OLLAMA, None
        self.base_url = base_url or os.environ.get(f"{maker.upper()}_BASE_URL") or None
        if not key and not self.base_url:
            raise BadInput(f"set {maker.upper()}_API_KEY, or give a local server's --base-url")
        try:
            self._sdk = import_module(maker)
        except ImportError:
            raise BadInput("a model needs its client: pip install 'attestory[models]'") from None
        connect = self._sdk.Anthropic if maker == "anthropic" else self._sdk.OpenAI
        self._client = connect(
            api_key=key or "none",
            base_url=self.base_url,
            timeout=timeout,
            max_retries=retries,
            http_client=self._sdk.DefaultHttpxClient(
                event_hooks={"response": [_disable_quota_retry]}
            ),
        )
        weakref.finalize(self, self._client.close)  # the SDK closes only its own HTTP client

    def reply[T](self, request: Request, kind: type[T]) -> T:
        """The SDK retries time-outs, rate limits and server errors, and heeds Retry-After."""
        turns = zip(
            ("user", "assistant", "user"), (*request.example, request.material), strict=True
        )
        messages = [{"role": role, "content": content} for role, content in turns]
        send = self._anthropic if self._provider == "anthropic" else self._openai
        with self._failures():
            said, ending = send(request, messages)
        if ending in ("length", "max_tokens", "model_context_window_exceeded"):
            raise CutOff("the reply was cut off")
        if ending in ("refusal", "content_filter"):
            raise CallFailed(f"the model refused{': ' * bool(said)}{said[:200]}")
        if ending not in _COMPLETE_STOP_REASONS:  # such as schema_enforcement_failed
            raise CallFailed(f"the reply was discarded: its stop reason is {ending!s:.60}")
        try:
            return msgspec.json.decode(said, type=kind)
        except (ValueError, RecursionError) as error:
            raise CallFailed(f"the reply does not have the shape asked for: {error}") from None

    def _anthropic(self, request: Request, messages: list[dict[str, str]]) -> tuple[str, str]:
        shape = self._sdk.transform_schema(request.shape)  # this API takes no bounds
        message = self._client.messages.create(
            model=self._model,
            max_tokens=MAX_TOKENS,
            system=request.instructions,
            messages=messages,
            output_config={"format": {"type": "json_schema", "schema": shape}},
        )
        return "".join(b.text for b in message.content if b.type == "text"), message.stop_reason

    def _openai(self, request: Request, messages: list[dict[str, str]]) -> tuple[str, str]:
        shape = {"name": request.name, "strict": True, "schema": request.shape}
        local = self._client.base_url.scheme == "http"
        is_ollama = self._provider == "ollama" or self._client.base_url.port == _OLLAMA_PORT
        # Ollama ignores the newer name, and OpenAI's reasoning models refuse the older.
        token_limit = {"max_tokens" if is_ollama else "max_completion_tokens": MAX_TOKENS}
        choice = self._client.chat.completions.create(
            model=self._model,
            messages=[{"role": "system", "content": request.instructions}, *messages],
            response_format={"type": "json_schema", "json_schema": shape},
            **token_limit,
            **({"temperature": 0} if local else {}),  # some hosted models refuse a temperature
        ).choices[0]
        if refusal := choice.message.refusal:
            return refusal, "refusal"
        return choice.message.content or "", choice.finish_reason

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """What would fail every call is `Unavailable`, and ends the run."""
        try:
            yield
        except self._sdk.APITimeoutError:
            raise CallFailed(f"no reply in {self.timeout:g} s; raise --timeout") from None
        except self._sdk.APIConnectionError:
            raise Unavailable(f"cannot reach {self.name} at {self._client.base_url.host}") from None
        except self._sdk.APIStatusError as error:
            status, said = error.status_code, str(error.message)[:300]
            if _QUOTA_ERROR.search(str(error.body)):
                raise Unavailable(
                    f"the quota or credit for {self.name} is exhausted; raise it and rerun: {said}"
                ) from None
            if status in (401, 402, 403, 404):
                raise Unavailable(f"{self.name} turned the request away: {said}") from None
            if status == 429:
                raise CallFailed(f"rate limited; lower --jobs or wait: {said}") from None
            too_long = status == 413 or (status == 400 and ("context" in said or "long" in said))
            raise (CutOff if too_long else CallFailed)(f"the call failed: {said}") from None
        except AttributeError, IndexError, TypeError, ValueError:
            raise CallFailed("the server's answer is not a model's reply; check the URL") from None
