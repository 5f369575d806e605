// What lies under the crosshair, and the arguments with which `figure` draws the same view.

import { element, numberInput } from "./elements.js";

// How scene.py sends a map's NaN.
const NOT_A_NUMBER = -32768;

export function readout(viewer) {
  const { scene, geometry } = viewer;
  const list = element("dl", { className: "segattn-readout" });
  const addRow = (name, describe) => {
    const [term, value] = [element("dt", {}, name), element("dd", { ariaLabel: name })];
    list.append(term, value);
    viewer.watch((view, layers) => {
      value.textContent = describe(view.position, layers) ?? "";
      term.hidden = value.hidden = !value.textContent;
    });
  };
  list.append(element("dt", {}, "Voxel"), element("dd", {}, ...voxelBoxes(viewer)));
  addRow("Position", (position) => (scene.inWorld ? geometry.worldText(position) : null));
  addRow("Intensity", (position, { channels }) => channels.map((layer) => intensityText(layer, position)).join(", "));
  scene.masks.forEach(({ name }, which) => {
    addRow(capitalised(name), (position, { masks }) => labelText(scene, masks[which].at(position)));
  });
  addRow("Attention", (position, { map, head }) => map && attentionText(map.at(position), head.step));
  return list;
}

export function figureArguments(viewer) {
  const { scene, geometry } = viewer;
  const line = element("code", { ariaLabel: "Arguments for figure" });
  viewer.watch((view, { head }) => {
    const given = {
      voxel: `(${geometry.storedVoxel(view.position).join(", ")})`,
      window: `(${view.window.join(", ")})`,
      channel: scene.channels.length > 1 ? (view.channel ?? "None") : null,
      site: view.site && JSON.stringify(view.site),
      head: head && view.head,
      opacity: head && view.opacity,
      hide: view.hidden.length ? `[${view.hidden.map((n) => JSON.stringify(scene.labels[n].name)).join(", ")}]` : null,
    };
    const entries = Object.entries(given).filter(([, value]) => value !== null);
    line.textContent = entries.map(([name, value]) => `${name}=${value}`).join(", ");
  });
  return element("p", { className: "segattn-hint" }, "For segattn.figure: ", line);
}

export function capitalised(word) {
  return word[0].toUpperCase() + word.slice(1);
}

function voxelBoxes(viewer) {
  const { geometry } = viewer;
  return [..."ijk"].map((letter, axis) => {
    const move = (index) => {
      const voxel = geometry.storedVoxel(viewer.view.position).with(axis, index);
      viewer.change(Number.isNaN(index) ? {} : { position: geometry.nearestVoxel(geometry.positionOf(voxel)) });
    };
    const box = numberInput("number", { min: 0, ariaLabel: `Voxel ${letter}` }, move);
    viewer.watch((view) => (box.value = geometry.storedVoxel(view.position)[axis]));
    return box;
  });
}

/** The shortest number that is stored as this voxel's value. */
function intensityText(layer, position) {
  const value = layer.at(position);
  if (layer.ArrayType !== Float32Array || Number.isInteger(value)) return String(value);
  const roundings = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return String(roundings.find((rounded) => Math.fround(rounded) === value) ?? value);
}

function labelText(scene, found) {
  const { labels, otherwise } = scene.values.find(({ value }) => value === found);
  return labels.map((index) => scene.labels[index].text).join(", ") || otherwise;
}

function attentionText(level, step) {
  return level === NOT_A_NUMBER ? "NaN" : (level * step).toFixed(Math.max(0, -Math.round(Math.log10(step))));
}
