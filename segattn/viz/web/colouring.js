// What the shader draws from: a slice's colours, its masks, and the colours of the borders between their values.

export function rgbOf(colour) {
  return [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
}

/** RGBA bytes of one grey channel or three coloured ones. Voxels that are not finite are black. */
export function windowed(channels, [low, high]) {
  const pixels = new Uint8ClampedArray(4 * channels[0].length);
  const scale = 255 / (high - low);
  for (let colour = 0; colour < 3; colour++) {
    const values = channels[colour % channels.length];
    for (let n = 0; n < values.length; n++) {
      pixels[4 * n + colour] = values[n] < Infinity ? (values[n] - low) * scale : 0;
    }
  }
  return pixels;
}

/** Lay a map over the pixels. A colour picture turns grey, since its own colours would be read as values. */
export function blendMap(pixels, levels, { step, limits: [low, high] }, opacity, colours) {
  for (let n = 0; n < levels.length; n++) {
    const grey = 0.299 * pixels[4 * n] + 0.587 * pixels[4 * n + 1] + 0.114 * pixels[4 * n + 2];
    const rgb = colours[Math.round(255 * Math.min(Math.max((levels[n] * step - low) / (high - low), 0), 1))];
    for (let colour = 0; colour < 3; colour++) pixels[4 * n + colour] = grey + opacity * (rgb[colour] - grey);
  }
}

/** Blacken the rows of an upright plane that some layer does not have yet. */
export function blankMissingRows(pixels, [width, height], layers) {
  for (let row = 0; row < height; row++) {
    const z = Math.floor(((row + 0.5) * layers[0].shape[2]) / height);
    if (!layers.every((layer) => layer.slices[z])) pixels.fill(0, 4 * row * width, 4 * (row + 1) * width);
  }
}

/** For each pixel and each of two masks, 1 + the index of its value in `values`, or 0 where there is no such mask. */
export function maskRows(masks, values, area) {
  const rowOf = new Map(values.map(({ value }, index) => [value, index + 1]));
  const rows = new Uint16Array(2 * area);
  masks.forEach((mask, which) => {
    for (let n = 0, row = 0; mask && n < area; n++) {
      if (!n || mask[n] !== mask[n - 1]) row = rowOf.get(mask[n]);
      rows[2 * n + which] = row;
    }
  });
  return rows;
}

/**
 * A square RGBA table over the rows of `maskRows`. For a pixel and its neighbour it gives the innermost label that
 * holds only the pixel, so nested and overlapping labels each get a whole outline. Its diagonal gives the fill.
 */
export function borderColours({ labels, values }, hidden) {
  const shown = [[], ...values.map((value) => value.labels.filter((label) => !hidden.includes(label)))];
  const colours = labels.map(({ colour }) => [...rgbOf(colour), 255]);
  const table = new Uint8Array(4 * shown.length ** 2);
  shown.forEach((own, row) => {
    shown.forEach((others, column) => {
      const label = own.find((label) => row === column || !others.includes(label));
      if (label !== undefined) table.set(colours[label], 4 * (row * shown.length + column));
    });
  });
  return table;
}
