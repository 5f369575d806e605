// The viewer, for both a notebook and a page. It opens what scene.py describes.

import { mapControls, sliceSliders, toolbar, windowControls } from "./controls.js";
import { element } from "./elements.js";
import { Geometry } from "./geometry.js";
import { labelList } from "./labels.js";
import { Parts } from "./layers.js";
import { openPlanes } from "./planes.js";
import { figureArguments, readout } from "./readout.js";
import { saveFigure } from "./saving.js";

const HINT =
  "Click to move the crosshair. Then the wheel or the arrow keys move through the slices, and Ctrl with the wheel " +
  "zooms. Drag with the right button to pan.";
const FLAT_HINT = "Click to read a pixel. Then the wheel zooms. Drag with the right button to pan.";

/**
 * `view` is all that the user has chosen. A control calls `change`, and shows the outcome through `watch`.
 * The root has the attribute `data-ready` while the viewer works. Until then, the still picture is shown.
 */
export class Viewer {
  #parts;
  #watchers = [];

  constructor(root, scene, fetchPart) {
    Object.assign(this, { root, scene, geometry: new Geometry(scene) });
    this.#parts = new Parts(fetchPart, scene.shape);
    const plane = scene.planes.length > 1 ? null : 0;
    this.view = { ...scene.start, plane, tool: "crosshair", hiddenMasks: [], filled: false };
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
    const layers = await this.#layersOf(view);
    // While a layer was on its way, the user may have chosen something else.
    if (view !== this.view) return;
    for (const { show, key } of this.#watchers) {
      if (!key || !this.shown || this.shown[key] !== view[key]) show(view, layers);
    }
    Object.assign(this, { shown: view, layers });
    this.planes.show(view, layers);
    this.root.ariaBusy = "false";
  }

  close() {
    this.closed = true;
    this.planes?.close();
  }

  async #open() {
    const code = this.#parts.url(this.scene.niivue, "text/javascript");
    const layers = this.#layersOf(this.view);
    const canvases = [element("canvas"), element("canvas")];
    this.#layOut(canvases);
    // NiiVue takes this context. Asking first gives an error that a user can understand.
    if (!canvases[0].getContext("webgl2", { antialias: false })) throw new Error("this browser has no WebGL 2.");
    canvases[0].addEventListener("webglcontextlost", () => {
      this.#fail("the browser took its graphics away, as it does when many viewers are open. Open it again.");
    });
    const move = (position) => this.change({ position });
    this.planes = await openPlanes(await import(await code), ...canvases, this.geometry, move);
    if (this.closed) return this.close();
    await layers;
    await this.change({});
    this.root.dataset.ready = "";
    this.planes.resizeListener();
  }

  #layOut(canvases) {
    const planes = element("div", { className: "segattn-planes" }, ...canvases);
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

  async #layersOf({ channel, site, head }) {
    const { channels, masks, sites } = this.scene;
    const load = (layer) => this.#parts.layer(layer);
    const gate = sites.find(({ name }) => name === site);
    const chosenHead = gate?.heads[head] ?? null;
    const loading = {
      channels: Promise.all((channel === null ? channels : [channels[channel]]).map(load)),
      masks: Promise.all(masks.map(load)),
      map: chosenHead && load(chosenHead),
      weights: gate?.weights && this.#parts.url(gate.weights, "image/png"),
    };
    const layers = { head: chosenHead };
    for (const [name, promise] of Object.entries(loading)) layers[name] = await promise;
    return layers;
  }

  #fail(cause) {
    delete this.root.dataset.ready;
    this.root.replaceChildren(element("p", { role: "alert" }, `The viewer cannot run, so this is a still picture: ${cause}`));
  }
}
