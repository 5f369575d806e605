// The menus and sliders. Each function adds its controls, and has `viewer.watch` keep them true to the view.

import { button, checkbox, element, labelled, menu, numberInput } from "./elements.js";

// In Hounsfield units.
const CT_WINDOWS = [
  ["CT soft tissue", [-160, 240]],
  ["CT liver", [-25, 125]],
  ["CT brain", [0, 80]],
  ["CT lung", [-1350, 150]],
  ["CT bone", [-500, 1300]],
];

export function toolbar(viewer, save) {
  const { planes, unit } = viewer.scene;
  const tools = [["Move the crosshair", "crosshair"], ["Pan", "pan"], ...(unit ? [["Measure", "measurement"]] : [])];
  const shown = [["All", null], ...planes.map((plane, index) => [planeName(plane, index), index])];
  const crosshair = checkbox((crosshair) => viewer.change({ crosshair }));
  viewer.watch((view) => (crosshair.checked = view.crosshair));
  return element(
    "div",
    { className: "segattn-row" },
    planes.length > 1 && choice(viewer, "Planes", "plane", shown),
    choice(viewer, "Drag to", "tool", tools),
    element("label", {}, crosshair, "Crosshair"),
    button("Zoom in", "Or hold Ctrl and turn the wheel", () => viewer.planes.zoomBy(1.5)),
    button("Zoom out", "Or hold Ctrl and turn the wheel", () => viewer.planes.zoomBy(1 / 1.5)),
    button("Fit", "Show the whole scan", () => viewer.planes.resetZoom()),
    button("Save figure", "Download this view as a PNG file, with its legend", save),
  );
}

export function sliceSliders(viewer) {
  const { planes, shape } = viewer.scene;
  const sliders = planes.map((plane, index) => {
    const move = (slice) => viewer.change({ position: viewer.view.position.with(plane.normal, slice) });
    const slider = numberInput("range", { max: shape[plane.normal] - 1 }, move);
    viewer.watch((view) => (slider.value = view.position[plane.normal]));
    return labelled(planeName(plane, index), slider);
  });
  return planes.length > 1 && element("div", { className: "segattn-row" }, ...sliders);
}

export function windowControls(viewer) {
  const { channels, inColour, colourWindow } = viewer.scene;
  const windowsOf = (channel) => channels[channel] ?? colourWindow;
  const entries = [...(inColour ? [["colour", null]] : []), ...channels.map((_, index) => [String(index), index])];
  const presets = element("span");
  viewer.watch(({ channel }) => {
    const { window, limits } = windowsOf(channel);
    const windows = [["Automatic", window], ["Full range", limits], ...(inColour ? [] : CT_WINDOWS)];
    presets.replaceChildren(labelled("Window", menu(windows, (window) => viewer.change({ window }))));
  }, "channel");
  viewer.watch((view) => presets.querySelector("select").show(view.window));

  const ends = ["Black", "White"].map((name, end) => {
    const set = (value) => {
      const window = viewer.view.window.with(end, value);
      viewer.change(window[0] < window[1] ? { window } : {});
    };
    const slider = numberInput("range", {}, set);
    const box = numberInput("number", { step: "any", ariaLabel: `${name} value` }, set);
    viewer.watch(({ channel, window }) => {
      const [low, high] = windowsOf(channel).limits;
      const step = 10 ** Math.floor(Math.log10((high - low) / 500));
      const min = (step * Math.floor(low / step)).toPrecision(12);
      Object.assign(slider, { min, max: high + step, step: step.toPrecision(1), value: window[end] });
      box.value = window[end];
    });
    return labelled(name, slider, box);
  });
  const withWindow = (channel) => ({ window: windowsOf(channel).window });
  const channelMenu = entries.length > 1 && choice(viewer, "Channel", "channel", entries, withWindow);
  return element("div", { className: "segattn-row" }, channelMenu, presets, ...ends);
}

export function mapControls(viewer) {
  const { sites, mapColours } = viewer.scene;
  if (!sites.length) return false;
  const headsAt = (site) => sites.find(({ name }) => name === site).heads;
  const withHead = (site) => ({ head: viewer.view.head < headsAt(site).length ? viewer.view.head : 0 });
  const siteMenu = choice(viewer, "Site", "site", sites.map(({ name }) => [name, name]), withHead);

  const heads = element("span");
  viewer.watch(({ site }) => {
    const entries = headsAt(site).map((_, head) => [String(head), head]);
    heads.replaceChildren(labelled("Head", menu(entries, (head) => viewer.change({ head }))));
    heads.hidden = entries.length < 2;
  }, "site");
  viewer.watch((view) => heads.querySelector("select").show(view.head));

  const slider = numberInput("range", { max: 1, step: 0.05 }, (opacity) => viewer.change({ opacity }));
  const opacity = labelled("Opacity", slider);
  const [low, bar, high] = [element("span"), element("span", { className: "segattn-scale" }), element("span")];
  bar.style.background = `linear-gradient(to right, ${mapColours.map((rgb) => `rgb(${rgb})`)})`;
  const scale = element("span", { title: "The colour scale of the map" }, low, bar, high);
  const weights = element("img", { alt: "The site's channel or branch weights" });
  viewer.watch((view, layers) => {
    slider.value = view.opacity;
    opacity.hidden = scale.hidden = !layers.head;
    [low.textContent, high.textContent] = layers.head?.limits ?? [];
    weights.hidden = !layers.weights;
    if (layers.weights && weights.src !== layers.weights) weights.src = layers.weights;
  });
  return element("div", {}, element("div", { className: "segattn-row" }, siteMenu, heads, opacity, scale), weights);
}

/** A menu for one key of the view. `alongWith` gives what else changes with a choice. */
function choice(viewer, text, key, entries, alongWith = () => ({})) {
  const select = menu(entries, (value) => viewer.change({ [key]: value, ...alongWith(value) }));
  viewer.watch((view) => select.show(view[key]));
  return labelled(text, select);
}

function planeName(plane, index) {
  return plane.title ? plane.name : `Plane ${index + 1}`;
}
