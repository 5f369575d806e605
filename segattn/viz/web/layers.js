// The voxels of a scan, a mask or a map, which stay in the browser once they have arrived.

export const ARRAY_TYPES = {
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** One channel in canonical order, as an array for each z, x fastest. A slice may not have arrived yet. */
export class Layer {
  slices = [];
  arrived = 0;

  /** `pieces` promise the bytes of `depth` slices each. */
  constructor(shape, type, depth, pieces, onArrival) {
    Object.assign(this, { shape, depth, ArrayType: ARRAY_TYPES[type] });
    const area = shape[0] * shape[1];
    this.pieces = pieces.map(async (piece, index) => {
      const voxels = new this.ArrayType(await piece);
      for (let z = 0; z < voxels.length / area; z++, this.arrived++) {
        this.slices[index * depth + z] = voxels.subarray(z * area, (z + 1) * area);
      }
      onArrival();
    });
    this.whole = Promise.all(this.pieces);
  }

  /** Wait until the slice through this position is here. */
  reach(position) {
    return this.pieces[Math.floor(position[2] / this.depth)];
  }

  at([x, y, z]) {
    return this.slices[z][y * this.shape[0] + x];
  }

  /** The slice of a plane with this index, at `width` × `height` points. Its axes run as the canonical ones do. */
  cut(plane, index, [width, height]) {
    const strides = [1, this.shape[0], 0];
    const spread = (count, axis) => new Int32Array(count).map((_, n) => ((n + 0.5) * this.shape[axis]) / count);
    const columns = spread(width, plane.across).map((column) => column * strides[plane.across]);
    const values = new this.ArrayType(width * height);
    spread(height, plane.down).forEach((row, down) => {
      const slice = this.slices[plane.normal === 2 ? index : row];
      if (!slice) return;
      const start = index * strides[plane.normal] + row * strides[plane.down];
      for (let across = 0; across < width; across++) values[down * width + across] = slice[start + columns[across]];
    });
    return values;
  }

  /** In the slice of `plane` with the most voxels of these values, the one nearest to their centre. */
  findInside(wanted, plane) {
    const areas = new Float64Array(this.shape[plane.normal]);
    this.#eachVoxelOf(wanted, (position) => areas[position[plane.normal]]++);
    const largest = Math.max(...areas);
    if (!largest) return null;
    const ties = [...areas.keys()].filter((index) => areas[index] === largest);
    const index = ties[ties.length >> 1];

    const size = [this.shape[plane.across], this.shape[plane.down]];
    const points = [];
    this.cut(plane, index, size).forEach((value, n) => {
      if (wanted.has(value)) points.push([n % size[0], Math.floor(n / size[0])]);
    });
    const centre = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
    const distance = (point) => Math.hypot(point[0] - centre[0], point[1] - centre[1]);
    const position = [index, index, index];
    [position[plane.across], position[plane.down]] = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return position;
  }

  #eachVoxelOf(wanted, visit) {
    const width = this.shape[0];
    this.slices.forEach((slice, z) => {
      // Masks are mostly long runs of one value, so it is looked up only where it changes.
      let value = NaN;
      let inside = false;
      for (let n = 0; n < slice.length; n++) {
        if (slice[n] !== value) inside = wanted.has((value = slice[n]));
        if (inside) visit([n % width, Math.floor(n / width), z]);
      }
    });
  }
}
