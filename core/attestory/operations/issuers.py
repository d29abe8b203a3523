"""Operations on JWT issuer state that is stored outside the ledger."""

from datetime import datetime

from attestory.operations.access import Access, CallContext
from attestory.operations.issuer_alerts import IssuerAlerts
from attestory.operations.registry import operation


@operation("list_issuer_alerts", Access.READER_OF_ALL)
def list_issuer_alerts(call: CallContext) -> dict[str, datetime]:
    """Return the issuers that may have rotated their keys.

    Each maps to the time at which a JWT with an unknown key arrived.
    """
    alerts = IssuerAlerts(call.engine.key_store.directory)
    issuers = call.engine.snapshot.state.issuers.values()
    return {issuer.name: at for issuer in issuers if (at := alerts.read_alert_time(issuer))}
