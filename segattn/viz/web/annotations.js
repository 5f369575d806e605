// What is written over the planes: their names, the patient's sides, a ruler, and measured distances.

const INSET = 8;

/**
 * `tiles` are the planes on the screen, each with its `box` of left, top, width and height, and the `span` of its width
 * in the units of the affine. `distances` have `ends` and a `length`. All places are in CSS pixels.
 */
export function annotate(canvas, geometry, tiles, distances) {
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px sans-serif", fillStyle: "white", lineJoin: "round", textBaseline: "middle" });
  for (const { plane, box, span } of tiles) {
    const [left, top, width, height] = box;
    const [x, y, right, bottom] = [left + width / 2, top + height / 2, left + width, top + height];
    const places = [[left + INSET, y], [right - INSET, y], [x, top + INSET], [x, bottom - INSET]];
    [...plane.letters].forEach((letter, side) => drawText(pen, letter, places[side], "center"));
    drawText(pen, plane.title, [left + INSET / 2, top + INSET], "left");
    if (!geometry.scene.unit) continue;
    const length = roundLength(span / 4);
    drawLine(pen, [left + INSET, bottom - INSET, left + INSET + (width * length) / span, bottom - INSET]);
    drawText(pen, geometry.lengthText(length), [left + INSET, bottom - 2.4 * INSET], "left");
  }
  for (const { ends, length } of distances) {
    drawLine(pen, ends);
    drawText(pen, geometry.lengthText(length), [ends[2] + INSET, ends[3] - INSET], "left");
  }
}

/** The largest of 1, 2, 5, 10, 20 and so on that fits. */
function roundLength(room) {
  const decade = 10 ** Math.floor(Math.log10(room));
  return decade * ([5, 2].find((step) => step * decade <= room) ?? 1);
}

function drawText(pen, text, [x, y], textAlign) {
  Object.assign(pen, { textAlign, strokeStyle: "black", lineWidth: 3 });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function drawLine(pen, [x0, y0, x1, y1]) {
  const line = new Path2D(`M ${x0} ${y0} L ${x1} ${y1}`);
  for (const style of [{ strokeStyle: "black", lineWidth: 4 }, { strokeStyle: "white", lineWidth: 2 }]) {
    Object.assign(pen, style).stroke(line);
  }
}
