"""The `eval` command: score memory against a gold file."""

from typing import Annotated

from msgspec.structs import asdict
from typer import Argument

from attestory.inputs import DEFAULT_TIMEOUT_SECONDS
from attestory_console.cli import model_options, options, output
from attestory_console.cli.session import Session, read_command


@read_command
def eval(
    session: Session,
    gold: Annotated[str, Argument(metavar="GOLD", help="YAML or JSON; - for standard input.")],
    model: model_options.Name = None,
    base_url: model_options.BaseUrl = None,
    timeout: model_options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    tenant: options.MemoryTenant = None,
) -> None:
    """Score the entities and relations in memory. With --model, also score the questions."""
    selected_model = model_options.create_model(model, base_url, timeout)
    scores = session.workspace.evaluate(gold, selected_model, session.as_of, tenant)
    if session.json:
        return output.print_json_lines([scores])
    metrics = asdict(scores).items()
    return output.print_fields(
        (name.replace("_", " "), _format_score(value)) for name, value in metrics
    )


def _format_score(value: float | None) -> str:
    if value is None:
        return "no data"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
