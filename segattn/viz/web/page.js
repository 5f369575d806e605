// The viewer on a page of its own. It starts while the rest of the page is still being read.
// That rest is a comment for each piece, which a browser reads faster than any element: "part/index base64".

import { Viewer } from "./viewer.js";

const KEY_LENGTH = 20;
const comments = new Map();
let sayGrown;
let grown;

function collect() {
  for (const node of document.body.childNodes) {
    if (node instanceof Comment) comments.set(node.substringData(0, KEY_LENGTH).split(" ")[0], node);
  }
  sayGrown?.();
  grown = new Promise((resolve) => (sayGrown = resolve));
}

async function fetchPiece(part, index) {
  const key = `${part}/${index}`;
  while (!comments.has(key)) {
    if (document.readyState === "complete") throw new Error("the page is cut short. Copy it again.");
    await grown;
  }
  return decoded(comments.get(key).data.slice(key.length + 1));
}

function decoded(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  // Browsers from before 2025 take this slower way.
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
}

collect();
new MutationObserver(collect).observe(document.body, { childList: true });
addEventListener("load", collect);
new Viewer(document.querySelector("main"), JSON.parse(document.getElementById("scene").textContent), fetchPiece);
