// The viewer, for both a notebook and a page. It opens what scene.py describes.

import { mapControls, sliceSliders, toolbar, windowControls } from "./controls.js";
import { element } from "./elements.js";
import { Geometry } from "./geometry.js";
import { labelList } from "./labels.js";
import { Parts } from "./parts.js";
import { openPlanes } from "./planes.js";
import { figureArguments, readout } from "./readout.js";
import { saveFigure } from "./saving.js";

const HINT =
  "Click to move the crosshair. Then the wheel or the arrow keys move through the slices, and Ctrl with the wheel " +
  "zooms. Drag with the right button to pan.";
const FLAT_HINT = "Click to read a pixel. Then the wheel zooms. Drag with the right button to pan.";
const REDRAW_MS = 1000;

/**
 * `view` is all that the user has chosen. A control calls `change`, and shows the outcome through `watch`.
 * The root has the attribute `data-ready` while the viewer works. Until then, the still picture is shown.
 * It works as soon as the slice of the crosshair is here, and is `aria-busy` until all the others are.
 */
export class Viewer {
  #parts;
  #watchers = [];
  #progress = element("span", { className: "segattn-progress", role: "status" });
  #redraw = null;

  constructor(root, scene, fetchPiece) {
    Object.assign(this, { root, scene, geometry: new Geometry(scene) });
    this.#parts = new Parts(fetchPiece, scene, () => this.#showArrivals());
    const plane = scene.planes.length > 1 ? null : 0;
    this.view = { ...scene.start, plane, tool: "crosshair", crosshair: true, hiddenMasks: [], filled: false };
    root.classList.add("segattn-viewer");
    this.#open().catch((error) => this.#fail(error.message));
  }

  /** Call `show(view, layers)` after each change, or only after those of this key. */
  watch(show, key) {
    this.#watchers.push({ show, key });
  }

  async change(changes) {
    const view = (this.view = { ...this.view, ...changes });
    this.root.ariaBusy = "true";
    const layers = this.#layersOf(view);
    await Promise.all(layers.all.map((layer) => layer.reach(view.position)));
    layers.weights = await layers.weights;
    // While the voxels were on their way, the user may have chosen something else.
    if (view !== this.view) return;
    for (const { show, key } of this.#watchers) {
      if (!key || !this.shown || this.shown[key] !== view[key]) show(view, layers);
    }
    Object.assign(this, { shown: view, layers });
    this.planes.show(view, layers);
    this.#showProgress();
  }

  close() {
    this.closed = true;
    this.#parts.close();
    this.planes?.close();
  }

  async #open() {
    const code = this.#parts.url(this.scene.niivue, "text/javascript");
    // The voxels can be on their way while NiiVue starts.
    this.#layersOf(this.view);
    const canvases = [element("canvas"), element("canvas")];
    this.#layOut(canvases);
    // NiiVue takes this context. Asking first gives an error that a user can understand.
    if (!canvases[0].getContext("webgl2", { antialias: false })) throw new Error("this browser has no WebGL 2.");
    canvases[0].addEventListener("webglcontextlost", () => {
      this.#fail("the browser took its graphics away, as it does when many viewers are open. Open it again.");
    });
    const move = (position) => this.change({ position });
    this.planes = await openPlanes(await import(await code), ...canvases, this.geometry, move);
    await this.change({});
    if (this.closed) return this.close();
    this.root.dataset.ready = "";
    this.planes.resizeListener();
  }

  #layOut(canvases) {
    const planes = element("div", { className: "segattn-planes" }, ...canvases, this.#progress);
    const side = element("div", { className: "segattn-side" }, readout(this), labelList(this));
    const controls = element(
      "div",
      { className: "segattn-controls" },
      toolbar(this, () => saveFigure(this, canvases)),
      element("div", { className: "segattn-main" }, planes, side),
      sliceSliders(this),
      windowControls(this),
      mapControls(this),
      element("p", { className: "segattn-hint" }, this.scene.planes.length > 1 ? HINT : FLAT_HINT),
      figureArguments(this),
    );
    this.root.replaceChildren(controls);
  }

  #layersOf(view) {
    const { scene } = this;
    const load = (layer) => this.#parts.layer(layer);
    const site = scene.sites.find(({ name }) => name === view.site);
    const head = site?.heads[view.head] ?? null;
    const channels = (view.channel === null ? scene.channels : [scene.channels[view.channel]]).map(load);
    const masks = scene.masks.map(load);
    const map = head && load(head);
    const all = [...channels, ...masks, ...(map ? [map] : [])];
    for (const layer of all) layer.whole.catch((error) => this.#fail(error.message));
    return { channels, masks, map, all, head, weights: site?.weights && this.#parts.url(site.weights, "image/png") };
  }

  /** Drawing after each piece would hold up the next ones. */
  #showArrivals() {
    const show = () => {
      this.#redraw = null;
      this.planes.drawScene();
      this.#showProgress();
    };
    if (!this.shown) return;
    if (this.#arrivedShare() === 1) show();
    else this.#redraw ??= setTimeout(show, REDRAW_MS);
  }

  #showProgress() {
    const share = this.#arrivedShare();
    this.#progress.textContent = share < 1 ? `Loading the other slices: ${Math.floor(100 * share)}%` : "";
    this.root.ariaBusy = String(share < 1 || this.shown !== this.view);
  }

  #arrivedShare() {
    return Math.min(...this.layers.all.map((layer) => layer.arrived)) / this.scene.shape[2];
  }

  #fail(cause) {
    if (this.root.querySelector("[role=alert]")) return;
    const message = `The viewer cannot run, so this is a still picture: ${cause}`;
    this.root.replaceChildren(element("p", { role: "alert" }, message));
    delete this.root.dataset.ready;
    this.close();
  }
}
