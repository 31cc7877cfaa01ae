"""The parts of IPython's shell that turn its displays and values into rung's outputs."""

from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter

from rung_cell import delivery, history, outputs
from rung_cell.records import write_text
from rung_cell.runner import State, safely

TEXT = "text/plain"
PLAIN = {bool, int, float, str, bytes, tuple, list, dict, set}
Forms = dict[str, Any]


class Formatter(DisplayFormatter):
    """Adds the data behind a table or a figure to IPython's own forms."""

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Forms, Forms]:
        if outputs.is_figure(obj):
            return self._format_figure(obj, include, exclude)
        forms, metadata = super().format(obj, include, exclude)
        if forms and not include and not exclude and outputs.are_wanted():
            forms.update(outputs.table_forms(obj))
        return forms, metadata

    def _format_figure(self, figure: Any, include: Any, exclude: Any) -> tuple[Forms, Forms]:
        from rung_cell import plots

        if not plots.begin_showing(figure):
            return {}, {}
        self.parent.configure_figures()
        forms, metadata = super().format(figure, include, exclude)
        size = sum(len(data) for data in forms.values())
        return forms | plots.chart_form(figure, size), metadata


class Publisher(DisplayPublisher):
    def publish(
        self,
        data: Forms,
        metadata: Forms | None = None,
        *,
        transient: Forms | None = None,
        update: bool = False,
        **options: object,
    ) -> None:
        self._validate_data(data, metadata)
        given_id = (transient or {}).get("display_id")
        display_id = None if given_id is None else str(given_id)
        outputs.publish(data, metadata=metadata, display_id=display_id, is_update=update)

    def clear_output(self, wait: bool = False) -> None:
        if outputs.are_wanted():
            delivery.clear(wait)


class ValueHook(DisplayHook):
    """Reports a cell's value."""

    # The text of a value of this cell that is not among its outputs.
    unlisted: str | None = None

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        formatter = self.shell.display_formatter.formatters[TEXT]
        self._own_printers = {*formatter.type_printers.values()}
        self._own_printers.update(formatter.deferred_printers.values())

    @property
    def prompt_count(self) -> int:
        return history.Latest.number

    def quiet(self) -> bool:
        """Spares most cells IPython's search for a final `;`, which tokenizes them."""
        return ";" in self.shell.history_manager.input_hist_parsed[-1] and super().quiet()

    def write_output_prompt(self) -> None:
        """A result has no prompt."""

    def log_output(self, format_dict: Forms) -> None:
        """Keeps only the text, for `%history -o`: the other forms may be large."""
        super().log_output({TEXT: format_dict.get(TEXT, "")[:10_000]})

    def compute_format_data(self, result: Any) -> tuple[Forms, Forms]:
        if not State.request.wants_value:
            return {}, {}
        if outputs.is_plotly_figure(result):
            # Its own way to display itself would leave out the HTML.
            forms = outputs.rich_forms(result) if outputs.are_wanted() else {}
            return {**forms, TEXT: safely(repr, result)}, {}
        if not outputs.are_wanted() or self._has_only_text(result) or _is_shown_figure(result):
            return {TEXT: self._text(result)}, {}
        formatter = self.shell.display_formatter
        forms, metadata = formatter.format(result, exclude=[TEXT])
        if not forms and outputs.displays_itself(result):
            return {}, {}
        forms.update(outputs.table_forms(result))
        return {**forms, TEXT: self._text(result)}, metadata

    def write_format_data(self, format_dict: Forms, md_dict: Forms | None = None) -> None:
        # Where a cell has several values, the last is its own.
        if self.unlisted is not None:
            outputs.publish({TEXT: self.unlisted})
        text = format_dict[TEXT]
        write_text(State.send, b"value", text)
        self.unlisted = text if len(format_dict) == 1 else None
        if len(format_dict) > 1:
            outputs.emit(format_dict, md_dict)

    def update_user_ns(self, result: object) -> None:
        if result is not history.outputs:
            for number in history.add_output(result):
                self.shell.user_ns.pop(f"_{number}", None)
                self.shell.user_ns_hidden.pop(f"_{number}", None)
        super().update_user_ns(result)

    def _has_only_text(self, value: object) -> bool:
        """Whether a value is a built-in one that no formatter has been told of."""
        classes = type(value).__mro__
        if classes[0] not in PLAIN:
            return False
        owner = self.shell.display_formatter
        formatters = [it for kind, it in owner.formatters.items() if kind != TEXT]
        for formatter in *formatters, owner.mimebundle_formatter, owner.ipython_display_formatter:
            if formatter.deferred_printers or not formatter.type_printers.keys().isdisjoint(
                classes
            ):
                return False
        return True

    def _text(self, value: object) -> str:
        """The `repr`, as before IPython was loaded, unless the job has asked for something else."""
        formatter = self.shell.display_formatter.formatters[TEXT]
        try:
            has_printer = formatter.lookup(value) not in self._own_printers
        except KeyError:
            has_printer = False
        if has_printer or formatter.float_precision or hasattr(type(value), "_repr_pretty_"):
            return str(formatter(value))
        return safely(repr, value)


def _is_shown_figure(value: object) -> bool:
    if not outputs.is_figure(value):
        return False
    from rung_cell import plots

    return plots.was_shown(value)
