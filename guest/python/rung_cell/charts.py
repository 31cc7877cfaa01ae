"""The data behind a matplotlib figure, in the shape that E2B's SDKs parse.

Axes that mix kinds of chart are of the type `unknown`, since part of their data would mislead.
"""

import math
import re
import sys
from itertools import pairwise
from typing import Any

from rung_cell import outputs

KIND = "application/vnd.rung.chart+json"
# Of a whole figure, counting each bar and wedge as one.
MAX_POINTS = 50_000

Chart = dict[str, Any]


def describe(figure: Any) -> Chart:
    """Never raises: a figure that cannot be read is of the type `unknown`."""
    title = None
    try:
        title = figure.get_suptitle() or None
        panels = [axes for axes in figure.axes if _is_panel(axes)]
        if len(panels) == 1:
            title = _title(panels[0]) or title
        if sum(map(_size, panels)) > MAX_POINTS:
            outputs.report_cut()
        elif panels:
            charts = [_chart(axes) for axes in panels]
            if len(charts) == 1:
                return {**charts[0], "title": title}
            return {"type": "superchart", "title": title, "elements": charts}
    except Exception:
        pass
    return {"type": "unknown", "title": title, "elements": []}


def _is_panel(axes: Any) -> bool:
    return bool(axes.get_visible()) and not hasattr(axes, "_colorbar")


def _size(axes: Any) -> int:
    points = sum(len(line.get_xydata()) for line in axes.lines)
    return points + sum(len(dots.get_offsets()) for dots in axes.collections) + len(axes.patches)


def _title(axes: Any) -> str | None:
    return axes.get_title() or axes.get_title("left") or axes.get_title("right") or None


def _chart(axes: Any) -> Chart:
    is_flat = axes.name == "rectilinear" and not axes.images
    data = _data(axes) if is_flat else None
    return {"title": _title(axes), **(data or {"type": "unknown", "elements": []})}


def _data(axes: Any) -> Chart | None:
    # Rules such as `axhline` are not placed by the data alone.
    lines = [line for line in axes.lines if line.get_transform() is axes.transData]
    lines = [line for line in lines if line.get_visible()]
    dots = _of_class(axes.collections, "PathCollection")
    bars = _of_class(axes.containers, "BarContainer")
    wedges = _of_class(axes.patches, "Wedge")
    if boxes := _boxes(axes, lines):
        return {"type": "box_and_whisker", **_labels(axes), "elements": boxes}
    error_bars = _of_class(axes.containers, "ErrorbarContainer")
    caps = {cap for container in error_bars for cap in container.lines[1]}
    # Some libraries draw error bars as short lines, and legends from empty ones.
    lines = [line for line in lines if line not in caps]
    lines = [line for line in lines if len(line.get_xydata()) and not (bars and _is_rule(line))]
    if sum(map(bool, (lines, dots, bars, wedges))) != 1:
        return None
    if wedges:
        return {"type": "pie", "elements": [_slice(wedge) for wedge in wedges]}
    if bars:
        return _bar_chart(axes, bars)
    if lines:
        return _point_chart(axes, "line", [(line, line.get_xydata()) for line in lines])
    return _point_chart(axes, "scatter", [(group, group.get_offsets()) for group in dots])


def _of_class(artists: Any, name: str) -> list[Any]:
    return [item for item in artists if any(base.__name__ == name for base in type(item).__mro__)]


def _is_rule(line: Any) -> bool:
    points = [point for point in line.get_xydata().tolist() if _is_finite(point)]
    return len(points) <= 6 and not _name(line, "")


def _is_finite(numbers: Any) -> bool:
    return all(number is not None and math.isfinite(number) for number in numbers)


def _name(artist: Any, default: str) -> str:
    label = str(artist.get_label() or "")
    return label if label and not label.startswith("_") else default


def _labels(axes: Any) -> Chart:
    labels: Chart = {}
    for side, label in ("x", axes.get_xlabel()), ("y", axes.get_ylabel()):
        unit = re.search(r"\(([^()]+)\)\s*$|\[([^][]+)\]\s*$", label)
        labels[f"{side}_label"] = label or None
        labels[f"{side}_unit"] = unit and (unit[1] or unit[2])
    return labels


def _scale(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    name = type(converter).__name__
    if name == "StrCategoryConverter":
        return "categorical"
    return "datetime" if "Date" in name or "Period" in name else str(axis.get_scale())


def _values(axis: Any, numbers: Any) -> list[Any]:
    """Places along an axis, as ISO dates where it shows dates."""
    if _scale(axis) != "datetime":
        return [float(number) for number in numbers]
    if frequency := getattr(axis, "freq", None) or getattr(axis.axes, "freq", None):
        # pandas counts a regular series in periods, and not in days.
        period = sys.modules["pandas"].Period
        return [period(ordinal=int(n), freq=frequency).start_time.isoformat() for n in numbers]
    to_date = sys.modules["matplotlib.dates"].num2date
    return [to_date(number).replace(tzinfo=None).isoformat() for number in numbers]


def _ticks(axis: Any) -> list[tuple[float, str]]:
    places = [float(place) for place in axis.get_majorticklocs()]
    return list(zip(places, axis.get_major_formatter().format_ticks(places), strict=True))


def _point_chart(axes: Any, kind: str, series: list[tuple[Any, Any]]) -> Chart:
    chart: Chart = {"type": kind, **_labels(axes), "elements": []}
    for side, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        ticks = [tick for tick in _ticks(axis) if math.isfinite(tick[0])]
        chart[f"{side}_scale"] = _scale(axis)
        chart[f"{side}_ticks"] = _values(axis, [place for place, _ in ticks])
        chart[f"{side}_tick_labels"] = [str(text) for _, text in ticks]
    for index, (artist, array) in enumerate(series):
        points = [point for point in array.tolist() if _is_finite(point)]
        xs = _values(axes.xaxis, [x for x, _ in points])
        ys = _values(axes.yaxis, [y for _, y in points])
        label = _name(artist, f"{'Line' if kind == 'line' else 'Group'} {index}")
        chart["elements"].append({"label": label, "points": list(zip(xs, ys, strict=True))})
    return chart


def _names_along(axis: Any, places: list[float]) -> list[str]:
    """The nearest tick's text where ticks name things, and else the place itself."""
    is_named = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
    ticks = sorted(_ticks(axis)) if is_named else []
    reach = min((after[0] - before[0] for before, after in pairwise(ticks)), default=1) / 2
    exact = dict(ticks)
    names = []
    for place, value in zip(places, _values(axis, places), strict=True):
        text = exact.get(round(place, 9))
        if text is None:
            text = next((text for tick, text in ticks if abs(tick - place) <= reach), None)
        names.append(str(text or "") or (value if isinstance(value, str) else f"{value:.12g}"))
    return names


def _bar_chart(axes: Any, groups: list[Any]) -> Chart:
    elements = []
    for index, group in enumerate(groups):
        is_lying = group.orientation == "horizontal"
        spans = [(bar.get_xy(), (bar.get_width(), bar.get_height())) for bar in group]
        across = int(is_lying)
        places = [float(corner[across] + size[across] / 2) for corner, size in spans]
        names = _names_along(axes.yaxis if is_lying else axes.xaxis, places)
        # `hist` gives its label to its first bar.
        title = _name(group, _name(group[0], "") if group else "") or f"Group {index}"
        for (_, size), name in zip(spans, names, strict=True):
            elements.append({"label": name, "group": title, "value": float(size[1 - across])})
    return {"type": "bar", **_labels(axes), "elements": elements}


def _slice(wedge: Any) -> Chart:
    # matplotlib works out the angles in single precision.
    angle = round(float(abs(wedge.theta2 - wedge.theta1)), 4)
    return {"label": _name(wedge, ""), "angle": angle, "radius": float(wedge.r)}


def _boxes(axes: Any, lines: list[Any]) -> list[Chart]:
    """A box plot leaves only lines: two whiskers, any caps, the median, any mean, the outliers."""
    shapes = [line.get_xydata().tolist() for line in lines]
    for across, axis in enumerate((axes.xaxis, axes.yaxis)):
        starts = [n for n in range(len(lines)) if _starts_box(lines[n], shapes[n : n + 3], across)]
        if not starts:
            continue
        names = _names_along(axis, [shapes[start][0][across] for start in starts])
        boxes = []
        for name, (start, end) in zip(names, pairwise([*starts, len(lines)]), strict=True):
            parts = [[point[1 - across] for point in shape] for shape in shapes[start:end]]
            (first, low), (third, high) = parts[:2]
            has_caps = parts[2:4] == [[low, low], [high, high]] and len(parts) > 4
            marks = [n for n in range(start, end) if lines[n].get_linestyle() == "None"]
            beyond = parts[marks[-1] - start] if marks else []
            boxes.append(
                {
                    "label": name,
                    "min": low,
                    "first_quartile": first,
                    "median": parts[4 if has_caps else 2][0],
                    "third_quartile": third,
                    "max": high,
                    "outliers": [value for value in beyond if not low <= value <= high],
                }
            )
        return boxes
    return []


def _starts_box(line: Any, shapes: list[Any], across: int) -> bool:
    """Whether these are two whiskers in one line, and then a stroke across that line."""
    if line.get_label() != "_nolegend_" or [len(shape) for shape in shapes] != [2, 2, 2]:
        return False
    lower, upper, (left, right) = shapes
    place = lower[0][across]
    in_line = all(point[across] == place for point in lower + upper)
    is_level = left[1 - across] == right[1 - across]
    return bool(in_line and is_level and left[across] < place < right[across])
