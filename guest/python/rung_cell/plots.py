"""matplotlib's figures as outputs: when they are shown, and else when the job or cell ends."""

import functools
import io
import json
import sys
import weakref
from typing import Any

from rung_cell import delivery, outputs
from rung_cell.records import Request, write
from rung_cell.runner import State

# The host takes about a million JSON values from a cell, and a chart's take four bytes or more.
CHART_ROOM = 3 << 20

# The request in which each figure was last shown.
_shown: weakref.WeakKeyDictionary[Any, Request] = weakref.WeakKeyDictionary()


class Closed:
    """The figure that `pyplot.show` closed last."""

    figure: Any = None


def install(backend_bases: Any) -> None:
    """Called once matplotlib's module of that name has been imported."""
    backend_bases.FigureManagerBase.show = _show_and_close


def show(figure: Any, again: bool = False) -> None:
    if was_shown(figure) and not again:
        return
    if State.shell:
        State.shell.display(figure)
    elif begin_showing(figure):
        image = io.BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")
        forms = {"text/plain": repr(figure), "image/png": image.getvalue()}
        outputs.emit({**forms, **chart_form(figure, image.tell())})


def was_shown(figure: Any) -> bool:
    """Whether this request has shown the figure."""
    return _shown.get(figure) is State.request


def begin_showing(figure: Any) -> bool:
    """Notes the figure as shown, and returns whether anybody wants it drawn."""
    _shown[figure] = State.request
    if not outputs.are_wanted():
        write(State.send, b"unseen_figure")
    return outputs.are_wanted()


def chart_form(figure: Any, image_size: int) -> dict[str, object]:
    """The data behind a figure, if that is wanted and fits beside its image."""
    if b"charts" not in State.request.fields:
        return {}
    from rung_cell import charts

    chart = charts.describe(figure)
    if 2 * image_size + len(json.dumps(chart)) < _room_for_charts():
        return {charts.KIND: chart}
    outputs.report_cut()
    return {}


def _room_for_charts() -> int:
    """An output past the host's limits is dropped whole, and images matter more than their data."""
    room = int(State.request.fields[b"output_room"])
    return min(room // 2, CHART_ROOM) - (room - delivery.room_left())


def show_the_rest() -> None:
    """Shows the open figures. In a session it closes them too, as a notebook does."""
    registry = sys.modules["matplotlib._pylab_helpers"].Gcf
    for manager in sorted(registry.get_all_fig_managers(), key=lambda manager: manager.num):
        figure = manager.canvas.figure
        try:
            if outputs.are_wanted() and (figure.axes or figure.texts or figure.images):
                show(figure)
        except Exception as error:
            print(f"rung: cannot draw figure {manager.num}: {error}", file=sys.stderr)
    if State.request.is_cell and (not State.shell or State.shell.closes_figures()):
        registry.destroy_all()


def _show_and_close(manager: Any) -> None:
    """As on a desktop, the next plot gets a new figure. `savefig` still finds this one."""
    pyplot: Any = sys.modules["matplotlib.pyplot"]
    show(manager.canvas.figure)
    if Closed.figure is None:
        save = pyplot.savefig

        @functools.wraps(save)
        def savefig(*args: object, **options: object) -> object:
            return (save if pyplot.get_fignums() else Closed.figure.savefig)(*args, **options)

        pyplot.savefig = savefig
    Closed.figure = manager.canvas.figure
    pyplot.close(Closed.figure)
