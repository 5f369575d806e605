// The view as a PNG file: the planes as they are on the screen, and below them a legend.

import { element } from "./elements.js";

const ROW_HEIGHT = 22;
const MARGIN = 8;
const KEY_WIDTH = 24;
const SCALE_WIDTH = 120;
const LEGEND_FONT = "13px sans-serif";

export async function saveFigure(viewer, canvases) {
  const { weights, all } = viewer.layers;
  await Promise.all(all.map((layer) => layer.whole));
  const chart = weights ? element("img", { src: weights }) : null;
  await chart?.decode();
  const width = canvases[0].width / devicePixelRatio;
  const height = canvases[0].height / devicePixelRatio;
  const figure = element("canvas");
  const pen = figure.getContext("2d");

  const entries = placed(legendEntries(viewer), pen, width);
  const chartTop = height + (entries.length ? entries.at(-1).row + 1.5 : 0) * ROW_HEIGHT;
  const chartWidth = Math.min(width, 600);
  const chartHeight = chart ? (chartWidth * chart.height) / chart.width : 0;
  Object.assign(figure, { width: canvases[0].width, height: (chartTop + chartHeight) * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { fillStyle: "white", font: LEGEND_FONT, textBaseline: "middle" });
  pen.fillRect(0, 0, width, chartTop + chartHeight);

  viewer.planes.paint();
  for (const canvas of canvases) pen.drawImage(canvas, 0, 0, width, height);
  for (const { text, left, row, keyWidth, colours } of entries) {
    const middle = height + (row + 0.75) * ROW_HEIGHT;
    colours.forEach((colour, n) => {
      pen.fillStyle = colour;
      pen.fillRect(left + (n * keyWidth) / colours.length, middle - 3, Math.ceil(keyWidth / colours.length), 6);
    });
    pen.fillStyle = "black";
    pen.fillText(text, left + keyWidth + MARGIN / 2, middle);
  }
  if (chart) pen.drawImage(chart, 0, chartTop, chartWidth, chartHeight);
  element("a", { href: figure.toDataURL("image/png"), download: "view.png" }).click();
}

/** Each entry has a text, and a key of colours side by side. */
function legendEntries({ scene, view, layers }) {
  const masks = [...scene.masks.keys()].filter((which) => !view.hiddenMasks.includes(which));
  const values = new Set();
  for (const plane of view.plane === null ? scene.planes : [scene.planes[view.plane]]) {
    const size = [scene.shape[plane.across], scene.shape[plane.down]];
    for (const which of masks) {
      for (const value of layers.masks[which].cut(plane, view.position[plane.normal], size)) values.add(value);
    }
  }
  const drawn = new Set(scene.values.filter(({ value }) => values.has(value)).flatMap(({ labels }) => labels));
  const labels = scene.labels.filter((_, index) => drawn.has(index) && !view.hidden.includes(index));
  const lines = [["black"], ["grey", "white", "grey", "white", "grey"]];
  const entries = [
    ...masks.map((which) => ({ text: scene.masks[which].name, keyWidth: KEY_WIDTH, colours: lines[which] })),
    ...labels.map(({ text, colour }) => ({ text, keyWidth: KEY_WIDTH, colours: [colour] })),
  ];
  if (layers.head && view.opacity) {
    const { title, limits } = layers.head;
    const colours = scene.mapColours.map((rgb) => `rgb(${rgb})`);
    entries.push({ text: `${title}, from ${limits[0]} to ${limits[1]}`, keyWidth: SCALE_WIDTH, colours });
  }
  return entries;
}

/** The entries with their `left` and `row`, as words fill a paragraph. */
function placed(entries, pen, width) {
  pen.font = LEGEND_FONT;
  let [next, row] = [MARGIN, 0];
  return entries.map((entry) => {
    const length = entry.keyWidth + pen.measureText(entry.text).width + 2 * MARGIN;
    if (next > MARGIN && next + length > width) [next, row] = [MARGIN, row + 1];
    next += length;
    return { ...entry, left: next - length, row };
  });
}
