"""The viewer's widgets. This is the only module that imports ipywidgets."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets

from segattn.viz.choices import Choices, voxel_of
from segattn.viz.scene import Scene

_WINDOW_STEPS = 2000


class Controls:
    """Sliders and menus over a picture, which `render` makes anew as a PNG whenever one of them changes.

    Attributes:
        box: All the widgets.
        slices: By canonical axis, the sliders for the position.
    """

    def __init__(self, scene: Scene, start: Choices, render: Callable[[Choices], bytes]) -> None:
        self._scene, self._render, self._adjusting = scene, render, False
        self.slices = {
            plane.normal: _control(
                widgets.IntSlider,
                plane.name if scene.oriented else f"Plane {number}",
                value=start.position[plane.normal],
                max=scene.shape[plane.normal] - 1,
                # It would count in canonical order. The line under the picture has the scan's own indices.
                readout=False,
            )
            for number, plane in enumerate(scene.planes, start=1)
            if scene.shape[plane.normal] > 1
        }
        channels = [("colour", None)] * scene.in_colour + [(str(n), n) for n in range(len(scene.scan.array))]
        self.channel = _control(widgets.Dropdown, "Channel", options=channels, label=channels[0][0])
        self.channel.value = start.channel
        self.window = _control(widgets.FloatRangeSlider, "Window", readout=False)
        self.site = _control(widgets.Dropdown, "Site", options=scene.sites, value=start.site)
        self.head = _control(widgets.Dropdown, "Head", options=range(scene.heads(start.site)), value=start.head)
        self.opacity = _control(widgets.FloatSlider, "Opacity", value=start.opacity, max=1, step=0.05, readout=False)
        self.picture, self.options = widgets.Image(format="png"), widgets.HTML()
        self._set_window(start.window, scene.ranges(start.channel, start.position)[1])
        self._follow_site()

        useful = {
            **dict.fromkeys(self.slices.values(), True),
            self.window: True,
            self.opacity: bool(scene.maps),
            self.site: bool(scene.sites),
            self.head: any(len(heads) > 1 for heads in scene.maps.values()),
            self.channel: len(channels) > 1,
        }
        shown = [control for control in useful if useful[control]]
        for control in shown:
            control.observe(self._changed, "value")
        grid = widgets.GridBox(shown, layout={"grid_template_columns": "repeat(3, minmax(0, 1fr))"})
        self.box = widgets.VBox([grid, self.picture, self.options], layout={"max_width": "900px"})
        self._redraw()

    @property
    def choices(self) -> Choices:
        position = tuple(self.slices[axis].value if axis in self.slices else 0 for axis in range(3))
        return Choices(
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
                self._set_window(*self._scene.ranges(self.channel.value, self.choices.position))
            self._redraw()
        finally:
            self._adjusting = False

    def _follow_site(self) -> None:
        head, heads = self.head.value, self._scene.heads(self.site.value)
        self.head.options = range(heads)
        self.head.value = min(head, heads - 1)
        self.opacity.disabled = self.site.value not in self._scene.maps

    def _set_window(self, window: tuple[float, float], limits: tuple[float, float]) -> None:
        slider, low, high = self.window, min(window[0], limits[0]), max(window[1], limits[1])
        # A slider refuses bounds that cross, even for a moment.
        slider.min = min(low, slider.min)
        slider.max, slider.min, slider.step, slider.value = high, low, (high - low) / _WINDOW_STEPS, window

    def _redraw(self) -> None:
        choices = self.choices
        self.picture.value = self._render(choices)
        low, high = (float(f"{value:.4g}") for value in choices.window)
        text = f"voxel={voxel_of(choices.position, self._scene)}, window=({low:.10g}, {high:.10g})"
        if choices.site in self._scene.maps:
            text += f", opacity={choices.opacity:.2g}"
        self.options.value = f"<code>{escape(text)}</code>"


def _control(kind: Any, description: str, **traits: Any) -> Any:
    return kind(description=description, style={"description_width": "64px"}, layout={"width": "auto"}, **traits)
