// The list of labels: a box hides one, and its name leads to it.

import { button, checkbox, element } from "./elements.js";
import { capitalised } from "./readout.js";

export function labelList(viewer) {
  const { labels, masks, values } = viewer.scene;
  if (!masks.length) return false;
  const present = new Set(values.flatMap((value) => value.labels));
  const indices = [...labels.keys()].sort((a, b) => present.has(b) - present.has(a));

  const rows = indices.map((index) => {
    const { text, colour } = labels[index];
    const swatch = element("span", { className: "segattn-swatch" });
    swatch.style.background = colour;
    const name = button(text, present.has(index) ? "Go to this label" : "No mask has it", () => goTo(viewer, index));
    name.disabled = !present.has(index);
    return element("li", {}, hider(viewer, "hidden", index, text), swatch, name);
  });
  const kinds = masks.map(({ name }, which) => {
    const line = element("span", { className: which ? "segattn-line segattn-dashed" : "segattn-line" });
    return element("label", {}, hider(viewer, "hiddenMasks", which, name), line, capitalised(name));
  });
  const all = checkbox((shown) => viewer.change({ hidden: shown ? [] : [...labels.keys()] }));
  const filled = checkbox((filled) => viewer.change({ filled }));
  viewer.watch((view) => (all.checked = !view.hidden.length));
  const switches = [element("label", {}, all, "All labels"), element("label", {}, filled, "Fill")];
  return element(
    "div",
    { className: "segattn-labels" },
    masks.length > 1 && element("div", { className: "segattn-row" }, ...kinds),
    element("div", { className: "segattn-row" }, ...switches),
    element("ul", {}, ...rows),
  );
}

/** A box that is ticked unless `item` is in the view's list `key`. */
function hider(viewer, key, item, name) {
  const box = checkbox((shown) => {
    const others = viewer.view[key].filter((other) => other !== item);
    viewer.change({ [key]: shown ? others : [...others, item].sort((a, b) => a - b) });
  });
  box.ariaLabel = `Show ${name}`;
  viewer.watch((view) => (box.checked = !view[key].includes(item)));
  return box;
}

async function goTo(viewer, label) {
  await Promise.all(viewer.layers.masks.map((mask) => mask.whole));
  const { values, planes, sharpestPlane } = viewer.scene;
  const wanted = new Set(values.filter(({ labels }) => labels.includes(label)).map(({ value }) => value));
  let position = null;
  for (const mask of viewer.layers.masks) position ??= mask.findInside(wanted, planes[sharpestPlane]);
  viewer.planes.centreOn(position);
  viewer.change({ position });
}
