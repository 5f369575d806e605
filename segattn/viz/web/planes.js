// The linked planes. NiiVue lays them out, draws the crosshair, and follows the mouse and the fingers.

import { annotate } from "./annotations.js";
import { Painter, SLICE_SHADER } from "./painter.js";

// NiiVue's box has this size whatever the scan's is, so that it treats a micrograph as it does a body.
const BOX_SIZE = 100;
const MAX_ZOOM = 100;
const WHEEL_STEP = 50;
const SLICE_KEYS = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 };

/** Start NiiVue on `canvas`, under the transparent `overlay`. It calls `onMove` with each position the user picks. */
export async function openPlanes(niivue, canvas, overlay, geometry, onMove) {
  const { Niivue, NVImage, DRAG_MODE, SHOW_RENDER, SLICE_TYPE } = niivue;
  const { planes } = geometry.scene;
  const sliceType = (plane) => [SLICE_TYPE.SAGITTAL, SLICE_TYPE.CORONAL, SLICE_TYPE.AXIAL][plane.normal];
  const planeOf = (type) => planes.find((plane) => sliceType(plane) === type);

  class Planes extends Niivue {
    view = null;
    activePlane = planes[geometry.scene.sharpestPlane];
    wheelTravel = 0;

    show(view, layers) {
      if (String(view.position) !== String(this.view?.position)) this.document.completedMeasurements = [];
      Object.assign(this, { view, layers });
      this.opts.sliceType = view.plane === null ? SLICE_TYPE.MULTIPLANAR : sliceType(planes[view.plane]);
      this.opts.dragModePrimary = DRAG_MODE[view.tool];
      this.activePlane = planes[view.plane] ?? this.activePlane;
      this.drawScene();
    }

    /** Zoom so that the crosshair stays where it is on the screen. */
    zoomBy(factor) {
      const pan = this.scene.pan2Dxyzmm;
      const zoom = Math.min(Math.max(pan[3] * factor, 1), MAX_ZOOM);
      const centre = this.frac2mm(geometry.fractions(this.view.position));
      for (const axis of [0, 1, 2]) pan[axis] += (pan[3] - zoom) * centre[axis];
      pan[3] = zoom;
      this.drawScene();
    }

    /** Bring a position to the middle of the planes, unless they are shown whole. */
    centreOn(position) {
      const zoom = this.scene.pan2Dxyzmm[3];
      const centre = this.frac2mm(geometry.fractions(position));
      this.scene.pan2Dxyzmm = [...[0, 1, 2].map((axis) => (zoom > 1 ? -zoom * centre[axis] : 0)), zoom];
    }

    resetZoom() {
      this.scene.pan2Dxyzmm = [0, 0, 0, 1];
      this.drawScene();
    }

    /** Draw now. The canvas can be read until the browser next shows it. */
    paint() {
      const screenPixel = BOX_SIZE / this.scene.pan2Dxyzmm[3] / this.#longestTileSide();
      this.opts.crosshairWidth = this.view.crosshair ? screenPixel : 0;
      this.opts.crosshairGap = 60 * screenPixel;
      this.scene.crosshairPos = geometry.fractions(this.view.position);
      if (this.crosshairs3D) this.crosshairs3D.mm[0] = NaN; // Otherwise NiiVue would keep its old width.
      this.distances = [];
      super.drawScene();
      Object.assign(overlay, { width: canvas.width, height: canvas.height });
      annotate(overlay, geometry, this.#tiles(), this.distances);
    }

    close() {
      this.view = null;
      this.cleanup();
      this.gl.getExtension("WEBGL_lose_context")?.loseContext();
    }

    #tiles() {
      return this.screenSlices.map(({ axCorSag, leftTopWidthHeight, fovMM }) => ({
        plane: planeOf(axCorSag),
        box: leftTopWidthHeight.map((length) => length / devicePixelRatio),
        span: (Math.abs(fovMM[0]) * geometry.longest) / BOX_SIZE,
      }));
    }

    #longestTileSide() {
      const sides = this.screenSlices.flatMap((tile) => tile.leftTopWidthHeight.slice(2));
      return Math.max(...sides, canvas.height / 2) / devicePixelRatio;
    }

    #step(slices) {
      const moves = [0, 1, 2].map((axis) => (axis === this.activePlane.normal ? slices : 0));
      this.moveCrosshairInVox(...moves);
    }

    // The methods below replace NiiVue's own.

    /** NiiVue draws several times for one move of the mouse. Once a frame is enough. */
    drawScene() {
      const { isDragging, dragStart, dragEnd } = this.uiData;
      if (isDragging && this.getCurrentDragMode() === DRAG_MODE.pan) this.dragForPanZoom([...dragStart, ...dragEnd]);
      this.frame ??= requestAnimationFrame(() => {
        this.frame = null;
        if (this.view && canvas.width) this.paint();
      });
    }

    draw2DMain(box, type, ...others) {
      this.painter.prepare(planeOf(type), this.view, this.layers);
      super.draw2DMain(box, type, ...others);
    }

    /** NiiVue would give every distance in mm. */
    drawMeasurementTool(ends) {
      const [start, end] = [ends.slice(0, 2), ends.slice(2)].map((place) => this.canvasPos2frac(place));
      if (start[0] < 0 || end[0] < 0) return;
      const length = geometry.distance(geometry.point(start), geometry.point(end));
      this.distances.push({ ends: ends.map((place) => place / devicePixelRatio), length });
    }

    onLocationChange = ({ frac, axCorSag }) => {
      this.activePlane = planeOf(axCorSag) ?? this.activePlane;
      const point = geometry.point(frac);
      point[this.activePlane.normal] = this.view.position[this.activePlane.normal];
      onMove(geometry.nearestVoxel(point));
    };

    moveCrosshairInVox(...moves) {
      onMove(geometry.nearestVoxel(this.view.position.map((index, axis) => index + moves[axis])));
    }

    /** Until the planes are clicked, the wheel is left to scroll the notebook. */
    wheelListener(event) {
      if (!this.view || !canvas.matches(":focus")) return;
      event.preventDefault();
      const travel = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : WHEEL_STEP * event.deltaY;
      if (event.ctrlKey || event.metaKey || planes.length === 1) return this.zoomBy(1.2 ** -Math.tanh(travel / 30));
      // A touchpad sends many small steps, and a wheel one large step for each notch.
      this.wheelTravel += travel;
      if (Math.abs(this.wheelTravel) < WHEEL_STEP) return;
      const place = [event.offsetX, event.offsetY].map((offset) => offset * devicePixelRatio);
      const tile = this.screenSlices[this.tileIndex(...place)];
      this.activePlane = planeOf(tile?.axCorSag) ?? this.activePlane;
      this.#step(-Math.sign(this.wheelTravel));
      this.wheelTravel = 0;
    }

    keyDownListener(event) {
      if (!(event.key in SLICE_KEYS)) return;
      event.preventDefault();
      this.#step(SLICE_KEYS[event.key]);
    }

    // These would turn on the 3D view, and take the window from the empty box.
    keyUpListener() {}
    resetBriCon() {}
  }

  const shown = new Planes({
    isRadiologicalConvention: true,
    sagittalNoseLeft: true,
    isOrientationTextVisible: false,
    multiplanarShowRender: SHOW_RENDER.NEVER,
    multiplanarPadPixels: 4,
    crosshairColor: [0.8, 0.8, 0.8, 1],
    crosshairWidthUnit: "mm",
    dragMode: DRAG_MODE.pan,
    dragAndDropEnabled: false,
    logLevel: "error",
  });
  await shown.attachToCanvas(canvas, false);
  shown.addVolume(await emptyBox(NVImage, geometry));
  shown.setCustomSliceShader(SLICE_SHADER);
  shown.painter = new Painter(shown.gl, shown.customSliceShader, geometry);
  return shown;
}

/** A volume of 2 × 2 × 2 voxels with the proportions of the geometry's box, centred on the origin. */
function emptyBox(NVImage, geometry) {
  const [x, y, z] = geometry.box.map((side) => (BOX_SIZE * side) / geometry.longest / 2);
  const affine = [x, 0, 0, -x / 2, 0, y, 0, -y / 2, 0, 0, z, -z / 2, 0, 0, 0, 1];
  const uint8 = 2;
  const file = NVImage.createNiftiArray([2, 2, 2], [x, y, z], affine, uint8, new Uint8Array(8));
  return NVImage.new(file.buffer, "box.nii");
}
