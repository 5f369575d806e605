"""The viewer's widgets. This is the only module that imports ipywidgets."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets

from segattn.viz.case import CaseLayers
from segattn.viz.options import DisplayOptions, voxel_of
from segattn.viz.ranges import Range

_WINDOW_STEPS = 2000


class Controls:
    """Sliders and menus over a picture, which `render` makes anew as a PNG whenever one of them changes.

    Attributes:
        box: All the widgets.
        slices: By canonical axis, the sliders for the position.
        caption: The line under the picture, with the arguments that would draw it again.
    """

    def __init__(self, case: CaseLayers, start: DisplayOptions, render: Callable[[DisplayOptions], bytes]) -> None:
        self._case = case
        self._render = render
        self._adjusting = False
        self.slices = {
            plane.normal: _control(
                widgets.IntSlider,
                plane.name if case.oriented else f"Plane {number}",
                value=start.position[plane.normal],
                max=case.shape[plane.normal] - 1,
                # A readout would count in canonical order. The caption has the scan's own indices.
                readout=False,
            )
            for number, plane in enumerate(case.planes, start=1)
            if case.shape[plane.normal] > 1
        }
        channels: list[tuple[str, int | None]] = [(str(n), n) for n in range(len(case.scan.array))]
        if case.in_colour:
            channels.insert(0, ("colour", None))
        self.channel = _control(widgets.Dropdown, "Channel", options=channels, label=channels[0][0])
        self.channel.value = start.channel
        self.window = _control(widgets.FloatRangeSlider, "Window", readout=False)
        self.site = _control(widgets.Dropdown, "Site", options=case.sites, value=start.site)
        self.head = _control(widgets.Dropdown, "Head", options=range(case.head_count(start.site)), value=start.head)
        self.opacity = _control(widgets.FloatSlider, "Opacity", value=start.opacity, max=1, step=0.05, readout=False)
        self.picture = widgets.Image(format="png")
        self.caption = widgets.HTML()
        self._set_window(start.window, case.window_and_limits(start.channel, start.position)[1])
        self._follow_site()

        optional = {
            self.opacity: case.maps,
            self.site: case.sites,
            self.head: any(len(heads) > 1 for heads in case.maps.values()),
            self.channel: len(channels) > 1,
        }
        shown = [*self.slices.values(), self.window, *(control for control, useful in optional.items() if useful)]
        for control in shown:
            control.observe(self._changed, "value")
        grid = widgets.GridBox(shown, layout={"grid_template_columns": "repeat(3, minmax(0, 1fr))"})
        self.box = widgets.VBox([grid, self.picture, self.caption], layout={"max_width": "900px"})
        self._redraw()

    @property
    def options(self) -> DisplayOptions:
        position = tuple(self.slices[axis].value if axis in self.slices else 0 for axis in range(3))
        return DisplayOptions(
            position, self.channel.value, self.window.value, self.site.value, self.head.value, self.opacity.value
        )

    def _changed(self, change: Any) -> None:
        # One control may move others, and those must not draw a state that is half way there.
        if self._adjusting:
            return
        self._adjusting = True
        try:
            if change.owner is self.site:
                self._follow_site()
            elif change.owner is self.channel:
                self._set_window(*self._case.window_and_limits(self.channel.value, self.options.position))
            self._redraw()
        finally:
            self._adjusting = False

    def _follow_site(self) -> None:
        head = self.head.value
        heads = self._case.head_count(self.site.value)
        self.head.options = range(heads)
        self.head.value = min(head, heads - 1)
        self.opacity.disabled = self.site.value not in self._case.maps

    def _set_window(self, window: Range, limits: Range) -> None:
        low, high = min(window[0], limits[0]), max(window[1], limits[1])
        # A slider refuses bounds that cross, even for a moment.
        self.window.min = min(low, self.window.min)
        self.window.max = high
        self.window.min = low
        self.window.step = (high - low) / _WINDOW_STEPS
        self.window.value = window

    def _redraw(self) -> None:
        options = self.options
        self.picture.value = self._render(options)
        low, high = (float(f"{value:.4g}") for value in options.window)
        text = f"voxel={voxel_of(options.position, self._case)}, window=({low:.10g}, {high:.10g})"
        if options.site in self._case.maps:
            text += f", opacity={options.opacity:.2g}"
        self.caption.value = f"<code>{escape(text)}</code>"


def _control(kind: Any, description: str, **traits: Any) -> Any:
    return kind(description=description, style={"description_width": "64px"}, layout={"width": "auto"}, **traits)
