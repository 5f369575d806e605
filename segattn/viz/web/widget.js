// The viewer as a Jupyter widget. It asks Python for each piece once, and tells it nothing else.

import { Viewer } from "./viewer.js";

function render({ model, el }) {
  const fetchPiece = (part, index) =>
    new Promise((resolve) => {
      // Every view of the widget hears every answer.
      const request = Math.random();
      const listen = (answer, [piece]) => {
        if (answer.request !== request) return;
        model.off("msg:custom", listen);
        resolve(piece);
      };
      model.on("msg:custom", listen);
      model.send({ request, part, index });
    });

  const root = el.appendChild(document.createElement("div"));
  // JupyterLab would take the arrow keys and the right mouse button for itself.
  Object.assign(root.dataset, { lmSuppressShortcuts: "true", jpSuppressContextMenu: "true" });
  const viewer = new Viewer(root, model.get("scene"), fetchPiece);
  return () => viewer.close();
}

export default { render };
