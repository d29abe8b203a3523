"""The footer: the current key bindings, and the reason if one is disabled."""

from collections.abc import Callable, Iterable

from rich.text import Text
from textual.binding import Binding, BindingType

from attestory_console.render.layout import (
    build_line,
    fit_to_width,
    format_key_hint,
    join_texts,
    justify_pair,
)
from attestory_console.tui.widgets.line_view import LineView, get_first_key


class KeyHints(LineView):
    _hints: tuple[tuple[Binding, str | None], ...] = ()

    def set_bindings(
        self, bindings: Iterable[BindingType], get_disabled_reason: Callable[[str], str | None]
    ) -> None:
        """Show `bindings`. `get_disabled_reason` returns why an action is disabled, or None."""
        visible_bindings = (
            binding for binding in bindings if isinstance(binding, Binding) and binding.show
        )
        hints = tuple(
            (binding, get_disabled_reason(binding.action)) for binding in visible_bindings
        )
        if hints != self._hints:
            self._hints = hints
            self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> list[Text]:
        right = format_key_hint("question_mark", "help", key_display="?")
        available_width = width - right.cell_len - 2
        refusals = [
            f"⊖ cannot {hint_binding.description}: {reason}"
            for hint_binding, reason in self._hints
            if reason
        ]
        parts = [build_line((refusal, "warn")) for refusal in refusals[:1]]
        for binding, reason in self._hints:
            first_binding = get_first_key(binding)
            key_hint = format_key_hint(
                first_binding.key,
                binding.description,
                key_display=self.app.get_key_display(first_binding),
            )
            if not reason and join_texts([*parts, key_hint]).cell_len <= available_width:
                parts.append(key_hint)
        return [justify_pair(fit_to_width(join_texts(parts), available_width), right, width)]
