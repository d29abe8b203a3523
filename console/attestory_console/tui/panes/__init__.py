"""The panes, in the order of their number keys. A new pane is a module and a line here."""

from attestory_console.tui.panes.contradictions import ContradictionsPane
from attestory_console.tui.panes.gaps import GapsPane
from attestory_console.tui.panes.integrity import IntegrityPane
from attestory_console.tui.panes.pane import Pane
from attestory_console.tui.panes.queue import QueuePane
from attestory_console.tui.panes.timeline import TimelinePane

PANES: list[type[Pane]] = [
    QueuePane,
    TimelinePane,
    IntegrityPane,
    ContradictionsPane,
    GapsPane,
]
