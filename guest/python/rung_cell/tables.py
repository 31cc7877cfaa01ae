"""A pandas DataFrame or Series as JSON."""

import json
from typing import Any

from rung_cell import delivery, outputs
from rung_cell.runner import State

# The rows and columns of a table that go into its `application/json`.
MAX_ROWS, MAX_COLUMNS = 1000, 200
# The rows of a whole table that are encoded before the room is checked again.
BATCH = 20_000
OPTIONS = {"date_format": "iso", "double_precision": 15, "default_handler": str}


def forms_of(table: Any) -> dict[str, object]:
    fields = State.request.fields
    if b"no_tables" in fields:
        return {}
    part = table.iloc[:MAX_ROWS, :MAX_COLUMNS] if table.ndim == 2 else table.iloc[:MAX_ROWS]
    is_whole = part.shape == table.shape
    try:
        # Whoever wants the data behind a figure wants all of a table's too.
        if b"charts" in fields and not is_whole:
            return {outputs.WHOLE_TABLE: _columns(table)} if table.ndim == 2 else {}
        start = json.loads(_to_json(part, "split"))
    except Exception:
        outputs.report_cut()
        return {}
    if not is_whole:
        outputs.report_cut()
    return {"application/json": {**start, "shape": table.shape}}


def _columns(table: Any) -> str:
    room = delivery.room_left()
    members = []
    for position, name in enumerate(json.loads(_to_json(table.iloc[:0], "split"))["columns"]):
        column = table.iloc[:, position]
        batches = []
        for start in range(0, len(column), BATCH):
            batches.append(_to_json(column.iloc[start : start + BATCH], "values")[1:-1])
            room -= len(batches[-1])
            # Each cell takes at least a digit and a comma.
            if room < 0 or 2 * table.size > delivery.room_left():
                outputs.report_cut()
                return ""
        key = name if isinstance(name, str) else json.dumps(name, separators=(",", ":"))
        members.append(f"{json.dumps(key)}:[{','.join(batches)}]")
    return "{" + ",".join(members) + "}"


def _to_json(table: Any, orient: str) -> str:
    try:
        return str(table.to_json(orient=orient, force_ascii=False, **OPTIONS))
    except Exception:
        return str(table.astype(str).to_json(orient=orient, **OPTIONS))
