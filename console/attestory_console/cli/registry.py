"""The command registry: each command's module in `commands/`, and its line in `attestory --help`.

The module has a function, or a `typer.Typer` of subcommands, with the command's name. It is
imported only when that command runs.
"""

COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Start": {
        "demo": ("workspaces", "Build the example bank and open it"),
        "init": ("workspaces", "Create a workspace, with you as its owner"),
        "adopt": ("workspaces", "Let this machine write to a moved or copied workspace"),
        "connect": ("connect", "Connect to a team's server"),
        "status": ("status", "Show the ledger's trust state, policy and open holds"),
        "whoami": ("status", "Show your identity and roles"),
    },
    "Authority": {
        "key": ("keys", "Generate or rotate your key"),
        "recovery": ("keys", "Set the key that can appoint an owner"),
        "person": ("people", "Add people, and change their roles and keys"),
        "agent": ("agents", "Add agents, and change their tokens and grants"),
        "policy": ("policies", "Check, set and show the policy"),
        "records": ("records", "Manage the trusted records that rules read"),
        "mandate": ("mandates", "Delegate actions to an agent, and revoke them"),
    },
    "Actions": {
        "decide": ("actions", "Request verdicts on actions, as an agent"),
        "outcome": ("actions", "Record the outcome of a permitted action"),
        "release": ("actions", "Refund the budget of a permit"),
    },
    "Agents": {
        "hook": ("hook", "Put a coding agent behind the gate"),
        "mcp": ("mcp", "Put an MCP server's tools behind the gate"),
    },
    "Memory": {
        "schema": ("schemas", "Check, set and export memory's schemas"),
        "ingest": ("ingest", "Plan a file of proposed facts, and apply it"),
        "recall": ("beliefs", "Search beliefs by kind, field and text"),
        "contradictions": ("contradictions", "List conflicting claims, and dismiss a pair"),
        "gaps": ("gaps", "Rank the vocabulary's gaps, and promote one"),
        "alias": ("aliases", "Record, list and undo aliases of memory nodes"),
    },
    "Documents": {
        "extract": ("extraction", "Extract facts from documents with a model"),
        "ask": ("answers", "Answer a question from memory, with citations"),
        "check-claims": ("answers", "Check a report's statements against memory"),
        "eval": ("evaluation", "Score memory against a gold file"),
    },
    "Review": {
        "queue": ("review", "List the open holds, or show one in full"),
        "approve": ("review", "Approve holds"),
        "reject": ("review", "Reject holds"),
    },
    "Audit": {
        "log": ("timeline", "List, count or follow the entries that match a filter"),
        "explain": ("receipts", "Show the basis of a verdict, or a belief's history"),
        "verify": ("verification", "Check a workspace, an export or a proof"),
        "checkpoint": ("ledger", "Print the signed checkpoint, to store elsewhere"),
        "prove": ("ledger", "Print a proof that one entry is in the ledger"),
        "export": ("ledger", "Write the ledger as plain files"),
    },
    "Evidence": {
        "questions": ("queries", "Answer a named audit question"),
        "sparql": ("queries", "Query the ledger as a graph"),
        "validate": ("queries", "Check the graph against its SHACL shapes"),
        "graph": ("graph", "Export the graph, or enrich it"),
        "replay": ("replay", "Re-evaluate past requests, or test a draft policy"),
        "bundle": ("bundles", "Write entries with their proofs and a report"),
        "anchor": ("anchors", "Store checkpoints where the operator cannot change them"),
        "witness": ("witness", "Cosign another team's checkpoints"),
        "publish": ("publish", "Copy verified entries to a graph store or to Parquet"),
    },
    "Recovery": {
        "backup": ("recovery", "Back up a live workspace"),
        "restore": ("recovery", "Create a workspace from a backup"),
        "recover": ("recovery", "Repair damaged entries from a copy"),
        "rotate": ("ledger", "Replace the ledger's key"),
        "drill": ("drill", "Test tamper detection on a scratch copy"),
    },
    "Administration": {
        "issuer": ("team", "Trust an issuer of agents' JWTs"),
        "webhook": ("team", "Send notifications of new holds and alarms"),
        "storage": ("storage", "Move the log to PostgreSQL or back, or join it as a node"),
        "rebuild": ("ledger", "Rebuild the views from the log"),
        "clock": ("ledger", "Correct a ledger whose time ran ahead"),
        "serve": ("server", "Run the workspace's server in the foreground"),
        "stop": ("server", "Stop the server, and release its files"),
    },
}
