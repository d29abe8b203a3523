"""A mock model server on loopback that implements the OpenAI and Anthropic APIs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from attestory.extract.models import Model

EMPTY_REPLY = {"entities": [], "relations": []}


class ErrorResponse(NamedTuple):
    code: int
    message: str = "no"
    fields: frozendict = frozendict()


class StoppedReply(NamedTuple):
    """A well-formed reply with this stop reason."""

    reason: str | None
    reply: dict


class FailedReply(NamedTuple):
    mode: str
    """`cut`, `refused`, `garbled` or `silent`."""


def make_reply(*facts, **types):
    """Build a reply from (quote, subject, predicate, object) tuples.

    Capitalized subjects and objects are listed as entities.
    """
    quote_by_name = {end: fact[0] for fact in reversed(facts) for end in (fact[3], fact[1])}
    return {
        "entities": [
            {"name": name, "type": types.get(name.split()[0], "other"), "quote": quote}
            for name, quote in quote_by_name.items()
            if name[0].isupper()
        ],
        "relations": [
            dict(zip(("quote", "subject", "predicate", "object", "denied"), fact, strict=False))
            for fact in facts
        ],
    }


class MockModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.closing = [], threading.Event()
        self.respond = lambda prompt: EMPTY_REPLY
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def make_model(self, provider="openai", **options):
        return Model(f"{provider}:stand-in", self.url, **options)

    def queue_responses(self, *answers):
        pending_answers = iter(answers)
        self.respond = lambda prompt: next(pending_answers)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        answer = self.server.respond(request["messages"][-1]["content"])
        if isinstance(answer, ErrorResponse):
            return self._send_json(
                answer.code,
                {"error": {"type": "error", "message": answer.message, **answer.fields}},
            )
        failure_mode = answer.mode if isinstance(answer, FailedReply) else None
        if failure_mode == "silent":
            return self.server.closing.wait()
        if isinstance(answer, StoppedReply):
            text = json.dumps(answer.reply)
            choice = {"message": {"content": text}, "finish_reason": answer.reason}
            body = {"content": [{"type": "text", "text": text}], "stop_reason": answer.reason}
            return self._send_json(200, body | {"choices": [choice]})
        text = '{"entities": [' if failure_mode else json.dumps(answer)
        if self.path.endswith("/messages"):
            reason = {"cut": "max_tokens", "refused": "refusal"}.get(failure_mode, "end_turn")
            body = {"content": [{"type": "text", "text": text}], "stop_reason": reason}
        else:
            message = {
                "content": text,
                "refusal": "I will not" if failure_mode == "refused" else None,
            }
            reason = "length" if failure_mode == "cut" else "stop"
            body = {"choices": [{"message": message, "finish_reason": reason}]}
        return self._send_json(200, body)

    def _send_json(self, code, body):
        content = json.dumps(body).encode()
        self.send_response(code)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(content)
