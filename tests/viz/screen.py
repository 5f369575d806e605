"""The viewer as a user has it before them: controls by their names, and pixels from screenshots."""

from ast import literal_eval, parse
from io import BytesIO

import numpy as np
from PIL import Image

from tests.viz.browsers import settle

# The letters and the ruler are drawn and not written, so what is drawn is noted down.
NOTE_DRAWN_TEXTS = """
const pens = CanvasRenderingContext2D.prototype, { fillText, reset } = pens;
pens.reset = function () { window.drawnTexts = []; reset.call(this); };
pens.fillText = function (text, x, y) { window.drawnTexts?.push([text, x, y]); fillText.call(this, text, x, y); };
"""


class Screen:
    def __init__(self, page):
        self.page = page
        self.planes = page.locator(".segattn-planes")
        page.add_init_script(NOTE_DRAWN_TEXTS)

    def control(self, name):
        return self.page.get_by_label(name, exact=True)

    def choose(self, **choices):
        for name, choice in choices.items():
            self.page.get_by_role("combobox", name=name.replace("_", " "), exact=True).select_option(choice)
            settle(self.page)

    def type(self, name, value):
        self.control(name).fill(str(value))
        self.control(name).press("Enter")
        settle(self.page)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        settle(self.page)

    def toggle(self, name):
        self.page.get_by_role("checkbox", name=name, exact=True).click()
        settle(self.page)

    def click(self, x, y):
        self.planes.click(position={"x": int(x), "y": int(y)})
        settle(self.page)

    def drag(self, start, end, button="left"):
        box = self.planes.bounding_box()
        self.page.mouse.move(box["x"] + int(start[0]), box["y"] + int(start[1]))
        self.page.mouse.down(button=button)
        self.page.mouse.move(box["x"] + int(end[0]), box["y"] + int(end[1]), steps=2)
        self.page.mouse.up(button=button)
        settle(self.page)

    def read(self, name):
        return self.page.locator(f"dd[aria-label='{name}']").inner_text().replace("\xa0", " ")

    def voxel(self):
        return tuple(int(self.control(f"Voxel {axis}").input_value()) for axis in "ijk")

    def arguments(self):
        call = parse(f"figure({self.control('Arguments for figure').inner_text()})", mode="eval").body
        return {keyword.arg: literal_eval(keyword.value) for keyword in call.keywords}

    def texts(self):
        """By text, where it is drawn over the planes."""
        return {text: (x, y) for text, x, y in self.page.evaluate("drawnTexts") if text}

    def pixels(self):
        """The planes without what is written over them."""
        shot = self.planes.screenshot(style=".segattn-planes canvas + canvas { visibility: hidden }")
        return np.asarray(Image.open(BytesIO(shot)).convert("RGB")).astype(int)[:-1, :-1]

    def ruler(self):
        """The length of the only ruler: in pixels on the screen, by the number that it states, and that one's unit."""
        (text,) = (text for text in self.texts() if text[0].isdigit())
        row = """(canvas) => [...canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data]
            .filter((_, n) => n % 4 === 0).map((red) => (red > 127 ? "#" : " ")).join("")"""
        number, unit = text.split()
        return max(map(len, self.planes.locator("canvas").last.evaluate(row).split())), float(number), unit


def scan_box(pixels):
    """The left, top, width and height of a single plane's scan, none of whose voxels is black."""
    lit = pixels.any(axis=-1)
    columns, rows = (np.flatnonzero(lit.sum(axis=axis) > 10) for axis in (0, 1))
    # The crosshair reaches beyond the scan, but lies within its columns and rows.
    return columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]


def places(box, shape):
    """For each row and column of voxels, a pixel that is clear of both the crosshair and the outlines."""
    left, top, width, height = box
    rows, columns = ((np.arange(count) + 0.3) / count for count in shape)
    return (top + height * rows).astype(int), (left + width * columns).astype(int)


def drawn_voxels(pixels, shape):
    """The colours (rows, columns, 3) of the voxels in a single plane."""
    return pixels[np.ix_(*places(scan_box(pixels), shape))]
