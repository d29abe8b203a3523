"""Prometheus metrics, read from the ledger. A restart resets only the unknown-caller count."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from attestory.engine.engine import Engine
from attestory.errors import AttestoryError
from attestory.gate.decision import Effect
from attestory.operations import ledger, queries
from attestory.operations.access import CallContext, Credential
from attestory.operations.execution import execute_operation
from attestory.queries.review_queue import list_open_holds

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _LedgerCollector(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._call = engine, CallContext(engine, Credential())

    def collect(self) -> Iterator[Metric]:
        engine, gauge = self._engine, GaugeMetricFamily
        status = execute_operation(ledger.get_status, self._call, ledger.get_status.input_type())
        trust_gauge = gauge("attestory_trust", "1 for the ledger's trust state.", labels=["state"])
        for state in ("verified", "unverified", "invalidated", "checking"):
            trust_gauge.add_metric([state], status.trust == state)
        yield trust_gauge
        yield gauge("attestory_entries", "Entries in the ledger.", status.size)
        yield gauge("attestory_unanchored_entries", "Entries not yet anchored.", status.unanchored)
        holds = list_open_holds(engine.snapshot.state, status.now)
        oldest_opened_at = min((hold.opened_at for hold in holds), default=status.now)
        age_seconds = (status.now - oldest_opened_at).total_seconds()
        yield gauge("attestory_open_holds", "Holds awaiting review.", len(holds))
        yield gauge(
            "attestory_oldest_hold_age_seconds", "Age of the oldest open hold.", age_seconds
        )
        yield CounterMetricFamily(
            "attestory_unknown_callers",
            "Unauthenticated requests, logged or not.",
            engine.denial_limiter.total_count,
        )
        with suppress(AttestoryError):  # damaged views must not hide the trust state
            verdicts = CounterMetricFamily(
                "attestory_verdicts", "Verdicts in the ledger.", labels=["decision"]
            )
            for effect in get_args(Effect):
                count_arguments = queries.get_timeline.input_type(f"verdict:{effect}", limit=0)
                verdicts.add_metric(
                    [effect],
                    execute_operation(queries.get_timeline, self._call, count_arguments).total,
                )
            yield verdicts


def render_metrics(engine: Engine) -> bytes:
    return generate_latest(_LedgerCollector(engine))
