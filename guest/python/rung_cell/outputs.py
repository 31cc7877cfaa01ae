"""Results that people look at: an object's forms, by media type."""

import base64
import json
import math
import sys
from typing import Any

from rung_cell.records import MAX_TEXT, Request, write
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


class Spent:
    """The bytes that one request has displayed."""

    request: Request | None = None
    size = 0


def are_wanted() -> bool:
    return b"output_room" in State.request.fields


def display(*objects: Any, raw: bool = False, **options: object) -> None:
    for item in objects:
        if _is_figure(item):
            from rung_cell import plots

            plots.show(item, again=True)
        elif are_wanted():
            emit(item if raw else {"text/plain": safely(repr, item), **_rich_forms(item)})
        else:
            print(item.get("text/plain", item) if raw else repr(item))


def show_result(value: Any, text: str) -> None:
    """Shows a last expression, if it has more to it than its `repr`."""
    if _is_figure(value):
        from rung_cell import plots

        plots.show(value)
    elif forms := _rich_forms(value):
        emit({"text/plain": text, **forms})


def room_left() -> int:
    """The bytes that this request may still display."""
    if Spent.request is not State.request:
        Spent.request, Spent.size = State.request, 0
    return int(State.request.fields[b"output_room"]) - Spent.size


def report_cut() -> None:
    """Tells the host that an output is missing, or is not whole."""
    write(State.send, b"outputs_cut")


def emit(forms: dict[str, Any]) -> None:
    bundle = {str(kind): _encoded(str(kind), data) for kind, data in forms.items()}
    body = json.dumps(bundle, ensure_ascii=False, allow_nan=False).encode("utf-8", "replace")
    if len(body) > room_left() and bundle.get(WHOLE_TABLE):
        # The table's other forms may still fit.
        report_cut()
        emit({**forms, WHOLE_TABLE: ""})
    elif len(body) > room_left():
        report_cut()
    else:
        # The record's own head takes room too.
        Spent.size += len(body) + 32
        write(State.send, b"output", body)


def _is_figure(item: object) -> bool:
    module = sys.modules.get("matplotlib.figure")
    return module is not None and isinstance(item, module.Figure)


def _rich_forms(item: Any) -> dict[str, Any]:
    # A class has these methods only for its instances, and a mock or a proxy has every name.
    if isinstance(item, type) or _call(item, "_rung_no_such_method_") is not None:
        return {}
    bundle = _call(item, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for kind, method in METHODS.items():
        if kind not in forms and not (kind == "image/jpeg" and "image/png" in forms):
            forms[kind] = _call(item, method)
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(item, (pandas.DataFrame, pandas.Series)):
        from rung_cell import tables

        forms.update(tables.forms_of(item))
    return {kind: data for kind, data in forms.items() if data is not None}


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
