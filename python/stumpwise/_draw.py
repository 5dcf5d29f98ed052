"""Draws with matplotlib the charts that the report crate describes.

A *picture* is such a description, as a dictionary: a title, axes, and either `bars` or `series`
of points. The HTML report draws the same pictures as SVG, so the two always show the same data.
"""

import math
from typing import Any

import numpy as np

try:
    import matplotlib.pyplot as plt
    from matplotlib import colormaps, ticker
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError("stumpwise.plot needs matplotlib: pip install 'stumpwise[plot]'") from error

__all__ = ["Axes", "draw", "new_axes", "shade_classes", "shade_values", "style_axes"]

# Longer names of bars are cut short, to leave room for the bars themselves.
_MAX_LABEL_LENGTH = 32
# With too many classes for a legend, a class is named if it has this share of the area.
_MIN_NAMED_AREA = 0.01
_HUES = {
    "blue": "#2f6fdf",
    "orange": "#e06c0b",
    "green": "#0f9478",
    "purple": "#7a55d6",
    "pink": "#d1467f",
    "grey": "#8a93a5",
}
_LINES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.7},
    "guide": {"linewidth": 1, "linestyle": (0, (5, 4))},
    "dots": {"linewidth": 1.7, "marker": "o", "markersize": 5, "clip_on": False},
}


def new_axes(count: int) -> list[Axes]:
    """The axes of a new figure, up to three abreast."""
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    size = (6.4, 4.0) if count == 1 else (4.2 * columns, 3.1 * rows)
    figure = plt.figure(figsize=size, layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def draw(
    picture: dict[str, Any], ax: Axes | None, right_axis: dict[str, Any] | None = None
) -> Axes:
    """Draws a picture. `right_axis` is a second one, of one line, with its own vertical scale."""
    ax = new_axes(1)[0] if ax is None else ax
    if "bars" in picture:
        _draw_bars(ax, picture)
        return ax
    legend = _draw_series(ax, picture["series"])
    style_axes(ax, picture["title"], picture["x"]["label"], picture["y"]["label"])
    ax.grid(axis="y", color=_HUES["grey"], alpha=0.2)
    _scale(ax, "x", picture["x"])
    _scale(ax, "y", picture["y"])
    if picture["mark"] is not None:
        place, name = picture["mark"]
        legend.append((ax.axvline(place, color=_HUES["grey"], linestyle=":"), name))
    if right_axis is None:
        _add_legend(ax, legend)
        return ax
    right = ax.twinx()
    legend += _draw_series(right, [{**right_axis["series"][0], "name": "vote (right axis)"}])
    style_axes(right, "", "", right_axis["y"]["label"])
    _scale(right, "y", right_axis["y"])
    # matplotlib finds a free corner only among the lines of one axes.
    _add_legend(ax, legend, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    return ax


def style_axes(ax: Axes, title: str, x: str, y: str) -> None:
    # Names are the user's, and a dollar sign in one does not start a formula.
    ax.set_title(title, loc="left", fontweight="bold", fontsize="medium", parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(_HUES["grey"])
    ax.tick_params(length=0, pad=5, labelsize="small")
    ax.set_axisbelow(True)


def shade_values(
    ax: Axes, coordinates: list[np.ndarray], grid: np.ndarray, targets: np.ndarray
) -> Any:
    """Shades a regressor's predictions, and gives the targets' colours on the same scale."""
    low, high = np.quantile(targets, [0.02, 0.98])
    shades = _shade(ax, coordinates, grid, alpha=0.55, vmin=low, vmax=high)
    ax.figure.colorbar(shades, ax=ax, label="Prediction and target").outline.set_visible(False)
    return shades.to_rgba(targets)


def shade_classes(
    ax: Axes, coordinates: list[np.ndarray], grid: np.ndarray, labels: list[Any]
) -> Any:
    """Shades by predicted class, deeper where it is surer, and gives each class's colour."""
    palette, predicted = np.array([to_rgb(hue) for hue in _HUES.values()]), grid.argmax(axis=2)
    if len(labels) <= len(palette):
        keys = [(Patch(color=palette[index]), str(label)) for index, label in enumerate(labels)]
        above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3}
        _add_legend(ax, keys, handlelength=0.8, borderaxespad=0, **above)
    else:
        # Nobody can match so many colours to a legend, so the larger regions carry their names.
        palette = colormaps["turbo"](np.linspace(0.05, 0.95, len(labels)))[:, :3]
        areas = np.bincount(predicted.ravel()) / predicted.size
        for index in np.flatnonzero(areas > _MIN_NAMED_AREA):
            cells = np.argwhere(predicted == index)
            # A region's median may lie outside it, so the name goes on the nearest cell.
            distances = np.abs(cells - np.median(cells, axis=0)).sum(axis=1)
            row, column = cells[distances.argmin()]
            place, name = (coordinates[0][column], coordinates[1][row]), str(labels[index])
            ax.annotate(name, place, ha="center", va="center", weight="bold", parse_math=False)
    opacity = 0.08 + 0.3 * np.ptp(grid, axis=2)
    _shade(ax, coordinates, np.dstack([palette[predicted], opacity]))
    return palette


def _shade(ax: Axes, coordinates: list[np.ndarray], image: np.ndarray, **options: Any) -> Any:
    extent = (coordinates[0][0], coordinates[0][-1], coordinates[1][0], coordinates[1][-1])
    return ax.imshow(image, extent=extent, origin="lower", aspect="auto", **options)


def _add_legend(ax: Axes, entries: list[tuple[Any, str]], **options: Any) -> None:
    if entries:
        artists, names = zip(*entries, strict=True)
        legend = ax.legend(artists, names, fontsize="small", edgecolor="none", **options)
        for text in legend.get_texts():
            text.set_parse_math(False)


def _draw_series(ax: Axes, all_series: list[dict[str, Any]]) -> list[tuple[Any, str]]:
    legend = []
    for series in all_series:
        x, y = np.reshape(series["points"], (-1, 2)).T
        hue = _HUES[series["hue"]]
        artist: Any
        if series["style"] == "shade":
            (artist,) = ax.fill(x, y, color=hue, alpha=0.15, linewidth=0)
        else:
            (artist,) = ax.plot(x, y, color=hue, **_LINES[series["style"]])
        if series["name"]:
            artist.set_label(series["name"])
            legend.append((artist, series["name"]))
    return legend


def _draw_bars(ax: Axes, picture: dict[str, Any]) -> None:
    labels, values, texts = (
        [bar[key] for bar in picture["bars"]] for key in ("label", "value", "text")
    )
    places = np.arange(len(values))
    hues = [_HUES["orange" if value < 0 else "blue"] for value in values]
    ax.bar_label(ax.barh(places, values, 0.68, color=hues), texts, padding=3, fontsize="small")
    clipped = [
        label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"
        for label in labels
    ]
    ax.set_yticks(places, clipped, parse_math=False)
    ax.yaxis.set_inverted(True)
    ax.margins(x=0.2 if min(values, default=0) < 0 else 0.1, y=0.03)
    style_axes(ax, picture["title"], picture["axis"]["label"], "")
    _scale(ax, "x", picture["axis"])


def _scale(ax: Axes, side: str, axis: dict[str, Any]) -> None:
    ticks = getattr(ax, f"{side}axis")
    ax.autoscale(axis=side)  # type: ignore[arg-type]
    getattr(ax, f"set_{side}lim")(axis["low"], axis["high"])
    ticks.set_major_locator(
        ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=axis["unit"] == "count")
    )
    if axis["unit"] == "share":
        ticks.set_major_formatter(lambda share, _: f"{round(100 * share, 8):g}%")
    elif axis["unit"] == "date":
        ticks.set_major_locator(ticker.MaxNLocator(3))
        ticks.set_major_formatter(
            lambda seconds, _: str(np.datetime64(int(seconds), "s")).replace("T", "\n")
        )
