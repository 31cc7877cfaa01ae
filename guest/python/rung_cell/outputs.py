"""Results that people look at: an object's forms, by media type."""

import base64
import json
import math
import sys
from typing import Any

from rung_cell import delivery
from rung_cell.records import MAX_TEXT, write
from rung_cell.runner import State, safely

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
    "application/pdf": "_repr_pdf_",
}
# The text of a JSON object with all of a table's columns, or no text if there was no room.
WHOLE_TABLE = "application/vnd.rung.columns"


def are_wanted() -> bool:
    return b"output_room" in State.request.fields


def display(*objects: Any, raw: bool = False, **options: Any) -> object:
    """The built-in `display`. A session leaves to IPython's what takes more than showing forms."""
    needs_ipython = State.shell or options or any(map(displays_itself, objects))
    if State.notebook and needs_ipython and State.notebook.find_shell():
        return State.shell.display(*objects, raw=raw, **options)
    for item in objects:
        if is_figure(item):
            from rung_cell import plots

            plots.show(item, again=True)
        elif raw:
            publish(item)
        elif are_wanted():
            emit({"text/plain": safely(repr, item), **rich_forms(item)})
        else:
            print(repr(item))
    return None


def displays_itself(item: object) -> bool:
    """Whether an object has IPython's method for that. plotly's only shows its own forms."""
    return hasattr(type(item), "_ipython_display_") and not is_plotly_figure(item)


def publish(forms: dict[str, Any], **details: Any) -> None:
    """Emits the forms, or else prints their text."""
    if are_wanted():
        emit(forms, **details)
    elif "text/plain" in forms:
        print(forms["text/plain"])
    elif forms:
        write(State.send, b"unseen_figure")


def show_result(value: Any, text: str) -> None:
    """Shows a last expression, if it has more to it than its `repr`."""
    if is_figure(value):
        from rung_cell import plots

        plots.show(value)
    elif forms := rich_forms(value):
        emit({"text/plain": text, **forms})


def report_cut() -> None:
    """Tells the host that an output is missing, or is not whole."""
    write(State.send, b"outputs_cut")


def emit(
    forms: dict[str, Any],
    metadata: object = None,
    display_id: str | None = None,
    is_update: bool = False,
) -> None:
    """Makes one output. An update takes the place of the outputs that have its id."""
    bundle = {str(kind): _encoded(str(kind), data) for kind, data in forms.items()}
    details = {"metadata": _strict(metadata)} if metadata else {}
    if not delivery.add(bundle, details, display_id, is_update):
        report_cut()
        if bundle.get(WHOLE_TABLE):
            # The table's other forms may still fit.
            emit({**forms, WHOLE_TABLE: ""}, metadata, display_id, is_update)


def is_figure(item: object) -> bool:
    return _is_instance(item, "matplotlib.figure", "Figure")


def is_plotly_figure(item: object) -> bool:
    return _is_instance(item, "plotly.basedatatypes", "BaseFigure")


def _is_instance(item: object, module: str, name: str) -> bool:
    return isinstance(item, getattr(sys.modules.get(module), name, ()))


def rich_forms(item: Any) -> dict[str, Any]:
    # A class has these methods only for its instances, and a mock or a proxy has every name.
    if isinstance(item, type) or _call(item, "_rung_no_such_method_") is not None:
        return {}
    bundle = _call(item, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for kind, method in METHODS.items():
        if kind not in forms and not (kind == "image/jpeg" and "image/png" in forms):
            forms[kind] = _call(item, method)
    forms.update(table_forms(item))
    return {kind: data for kind, data in forms.items() if data is not None}


def table_forms(item: object) -> dict[str, object]:
    """The data of a DataFrame or Series, and nothing for any other object."""
    if not (_is_instance(item, "pandas", "DataFrame") or _is_instance(item, "pandas", "Series")):
        return {}
    from rung_cell import tables

    return tables.forms_of(item)


def _call(item: object, method: str, **arguments: object) -> Any:
    """What a `_repr_*_` method gives, less any metadata. One that fails gives nothing."""
    try:
        result = getattr(item, method)(**arguments)
    except Exception:
        return None
    return result[0] if isinstance(result, tuple) and len(result) == 2 else result


def _encoded(kind: str, data: Any) -> object:
    if kind.endswith("json"):
        try:
            return _strict(json.loads(data) if isinstance(data, (str, bytes)) else data)
        except ValueError:
            return str(data)
    if isinstance(data, (bytes, bytearray, memoryview)):
        is_text = kind.startswith("text/") or kind.endswith("xml")
        return str(data, "utf-8", "replace") if is_text else base64.b64encode(data).decode()
    text = str(data)
    if kind == "text/plain" and len(text) > MAX_TEXT:
        report_cut()
        return text[:MAX_TEXT] + "…"
    return text


def _strict(data: object, depth: int = 0) -> object:
    """The nearest thing that JSON can hold."""
    if data is None or isinstance(data, (str, int)):
        return data
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if depth > 100:
        raise ValueError("too deep")
    if isinstance(data, dict):
        return {str(key): _strict(value, depth + 1) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return [_strict(item, depth + 1) for item in data]
    plain = _call(data, "tolist")
    return safely(str, data) if plain is None else _strict(plain, depth + 1)
