"""The options that select a model. Without `--model`, no client is loaded and nothing is sent."""

from typing import Annotated

from typer import Option

from attestory.errors import BadInput
from attestory.inputs import Model

Name = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="anthropic:NAME, openai:NAME or ollama:NAME. Text is sent to it.",
    ),
]
BaseUrl = Annotated[
    str | None,
    Option("--base-url", metavar="URL", help="The model's server, such as llama.cpp's /v1."),
]
Timeout = Annotated[
    float, Option("--timeout", metavar="SECONDS", min=0.01, help="Timeout of each model call.")
]


def create_model(name: str | None, base_url: str | None, timeout: float) -> Model | None:
    if name is None and base_url is not None:
        raise BadInput("--base-url needs --model, such as --model openai:local")
    return None if name is None else Model(name, base_url, timeout=timeout)
