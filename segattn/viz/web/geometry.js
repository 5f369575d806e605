// Between voxels, the box in which NiiVue moves, and the world. A position is a voxel's indices in canonical order.

const AXES = [0, 1, 2];
const DIRECTIONS = ["LR", "PA", "IS"];

export class Geometry {
  constructor(scene) {
    this.scene = scene;
    this.spacing = AXES.map((axis) => Math.hypot(...scene.affine.map((row) => row[axis])));
    this.extent = AXES.map((axis) => this.spacing[axis] * scene.shape[axis]);
    // The box is centred on the scan. It leaves room around a thin one, for the letters and for zooming in.
    this.longest = Math.max(...scene.planes.flatMap((plane) => [this.extent[plane.across], this.extent[plane.down]]));
    this.box = this.extent.map((extent) => Math.min(Math.max(extent, this.longest / 2), this.longest));
  }

  /** Where a voxel's centre lies, as fractions of the box. */
  fractions(position) {
    const { shape } = this.scene;
    return AXES.map((axis) => 0.5 + ((position[axis] + 0.5 - shape[axis] / 2) * this.spacing[axis]) / this.box[axis]);
  }

  /** The inverse of `fractions`, before rounding. */
  point(fractions) {
    const { shape } = this.scene;
    return AXES.map((axis) => ((fractions[axis] - 0.5) * this.box[axis]) / this.spacing[axis] + shape[axis] / 2 - 0.5);
  }

  nearestVoxel(point) {
    return point.map((index, axis) => Math.min(Math.max(Math.round(index), 0), this.scene.shape[axis] - 1));
  }

  /** A position as indices in the scan's own order. */
  storedVoxel(position) {
    const mirrored = this.#mirrored(position);
    return AXES.map((axis) => mirrored[this.scene.stored.axes.indexOf(axis)]);
  }

  positionOf(storedVoxel) {
    return this.#mirrored(this.scene.stored.axes.map((axis) => storedVoxel[axis]));
  }

  world(point) {
    return this.scene.affine.map((row) => row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]);
  }

  /** Such as "R 12.5, P 3.0, S 40.0 mm". */
  worldText(position) {
    const { name, factor } = this.scene.unit;
    const parts = this.world(position).map((mm, axis) => {
      return `${DIRECTIONS[axis][Number(mm >= 0)]}\u00a0${Math.abs(mm * factor).toFixed(1)}`;
    });
    return `${parts.join(", ")}\u00a0${name}`;
  }

  distance(one, other) {
    const start = this.world(one);
    return Math.hypot(...this.world(other).map((mm, axis) => mm - start[axis]));
  }

  /** A length in the units of the affine, which are mm or pixels. */
  lengthText(length) {
    const { name, factor } = this.scene.unit;
    const number = length * factor >= 100 ? Math.round(length * factor) : Number((length * factor).toPrecision(3));
    return `${number} ${number === 1 ? name.replace(/s$/, "") : name}`;
  }

  #mirrored(indices) {
    const { shape, stored } = this.scene;
    return indices.map((index, axis) => (stored.flips[axis] ? shape[axis] - 1 - index : index));
  }
}
