// The viewer on a page of its own, which holds the pieces of each part as base64.

import { Viewer } from "./viewer.js";

function decoded(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  // Browsers from before 2025 take this slower way.
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
}

function fetchPart(part, onPiece) {
  for (const piece of document.querySelectorAll(`script[data-part="${part}"]`)) onPiece(decoded(piece.textContent));
}

new Viewer(document.querySelector("main"), JSON.parse(document.getElementById("scene").textContent), fetchPart);
