"""The effects of Claude Code's tools other than its shell and file tools, as of version 2.1.362."""

import re

from attestory.integrations.gate_client import JsonObject
from attestory.integrations.path_classifier import PathClassifier
lazy from attestory.integrations.shell.databases import drops_data

INTERACTIVE_TOOLS = frozenset(("AskUserQuestion", "ExitPlanMode"))
"""Claude Code adds the user's answer to the input of these."""
_EFFECT_FREE_TOOLS = INTERACTIVE_TOOLS | frozenset(
    ("Agent", "AgentOutputTool", "BashOutput", "Brief", "CronDelete", "CronList",
     "EndConversation", "EnterPlanMode", "EnterWorktree", "KillBash", "KillShell", "ListAgents",
     "ListMcpResources", "ListMcpResourcesTool", "ListPeers", "LSP", "OfferChromeSetup",
     "propose_skills", "ProposeGoal", "ProposeSkills", "PushNotification", "ReadMcpResource",
     "ReadMcpResourceDir", "ReadMcpResourceDirTool", "ReadMcpResourceTool", "ReadNotifications",
     "RefreshMcpTools", "ReportFindings", "ScheduleWakeup", "SendMessage", "SendUserFile",
     "SendUserMessage", "SetGoal", "ShowOnboardingRolePicker", "Skill", "SlashCommand", "Sleep",
     "StructuredOutput", "SubagentHandback", "Task", "TaskCreate", "TaskGet", "TaskList",
     "TaskOutput", "TaskStop", "TaskUpdate", "TeamCreate", "TeamDelete", "TodoRead", "TodoWrite",
     "ToolSearch", "WaitForMcpServers", "WebFetch", "WebSearch", "Workflow")
)  # fmt: skip
"""The calls that a subagent, skill or workflow makes come to the hook themselves."""
_UNKNOWN_TOOL_EFFECTS = frozenset(("unknown_tool", "runs_unseen_code"))
_OPERATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "Artifact": (
        "action",
        {
            "": "list read list_types watch unwatch status list_assets read_asset pin unpin",
            "publishes": "None publish upload_asset",
            "deletes": "delete delete_asset",
        },
    ),
    "Projects": (
        "method",
        {
            "": "project_info project_read project_search project_memory_list project_memory_read",
            "publishes": "project_write",
            "deletes": "project_delete",
        },
    ),
    "RemoteTrigger": (
        "action",
        {
            "": "list get list_runs get_run_log",
            "changes_system": "create update run create_webhook_trigger",
        },
    ),
    "ExitWorktree": ("action", {"": "keep", "discards_work": "remove"}),
    "CronCreate": ("durable", {"": "None False", "changes_system": "True"}),
}
"""For each tool, the argument that selects its operation, and the values that have each effect."""


def list_tool_effects(
    tool: str, tool_input: JsonObject, classifier: PathClassifier, cwd: str
) -> set[str]:
    if tool.startswith("mcp__"):
        return _guess_mcp_effects(tool.rpartition("__")[2].lower(), tool_input, classifier, cwd)
    effects = classifier.classify_arguments(tool_input, cwd, is_read_only=True)
    if isinstance(output_directory := tool_input.get("out_dir"), str):
        effects |= classifier.classify_access(output_directory, cwd, "write")
    return effects | _get_builtin_effects(tool, tool_input)


def _get_builtin_effects(tool: str, tool_input: JsonObject) -> frozenset[str] | set[str]:
    if tool in _OPERATIONS:
        argument, values_by_effect = _OPERATIONS[tool]
        for effect, values in values_by_effect.items():
            if str(tool_input.get(argument)) in values.split():
                return {effect} - {""}
    if tool in ("SendFeedback", "ShareOnboardingGuide"):
        return {"publishes"}
    if tool == "PowerShell" or tool_input.get("isolation") == "remote":
        return {"runs_unseen_code"}
    is_websocket = tool == "Monitor" and isinstance(tool_input.get("ws"), dict)
    return set() if is_websocket or tool in _EFFECT_FREE_TOOLS else _UNKNOWN_TOOL_EFFECTS


def _guess_mcp_effects(
    name: str, tool_input: JsonObject, classifier: PathClassifier, cwd: str
) -> set[str]:
    writes = re.search("write|edit|move|create|delete|remove", name)
    effects = classifier.classify_arguments(tool_input, cwd, is_read_only=not writes)
    if re.search(
        "push_files|git_push|publish_|(create|merge)_(pull|merge)_request|create_release", name
    ):
        effects.add("publishes")
    statements = [tool_input.get(key) for key in ("sql", "query", "statement")]
    runs_sql = re.search("sql|query|migration|execute", name)
    if re.search("delete|destroy|purge|drop[_-]|truncate", name) or (
        runs_sql and any(isinstance(text, str) and drops_data(text) for text in statements)
    ):
        effects.add("deletes")
    return effects
