// The viewer as a Jupyter widget. It asks Python for each part once, and tells it nothing else.

import { Viewer } from "./viewer.js";

function render({ model, el }) {
  const fetchPart = (part, onPiece) =>
    new Promise((resolve) => {
      // Every view of the widget hears every answer, and an answer without a piece is the last.
      const request = Math.random();
      const listen = (answer, [piece] = []) => {
        if (answer.request !== request) return;
        if (piece) return onPiece(piece);
        model.off("msg:custom", listen);
        resolve();
      };
      model.on("msg:custom", listen);
      model.send({ request, part });
    });

  const root = el.appendChild(document.createElement("div"));
  // JupyterLab would take the arrow keys and the right mouse button for itself.
  Object.assign(root.dataset, { lmSuppressShortcuts: "true", jpSuppressContextMenu: "true" });
  const viewer = new Viewer(root, model.get("scene"), fetchPart);
  return () => viewer.close();
}

export default { render };
