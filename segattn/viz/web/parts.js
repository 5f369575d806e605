// The numbered parts of a scene. Each is fetched once, piece by piece, and unpacked beside the page's own thread.

import { ARRAY_TYPES, Layer } from "./layers.js";

const MAX_WORKERS = 4;

export class Parts {
  #fetchPiece;
  #scene;
  #loaded = new Map();
  #workers;
  #jobs = 0;

  /** `fetchPiece(part, index)` promises a gzip stream. `onArrival` is called whenever a layer has grown. */
  constructor(fetchPiece, scene, onArrival) {
    this.#fetchPiece = fetchPiece;
    this.#scene = scene;
    this.onArrival = onArrival;
    const code = URL.createObjectURL(new Blob([`onmessage = ${unpackInWorker}`], { type: "text/javascript" }));
    const length = Math.min(navigator.hardwareConcurrency, MAX_WORKERS);
    this.#workers = Array.from({ length }, () => new Worker(code));
  }

  layer({ part, type }) {
    return this.#once(part, () => {
      const { shape, pieceDepth, pieceOrder } = this.#scene;
      // A layer asks for one piece at a time, so that the layers take turns.
      let turn = Promise.resolve();
      const pieces = [];
      for (const index of pieceOrder) {
        turn = turn.then(() => this.#fetchPiece(part, index));
        pieces[index] = turn.then((packed) => this.#unpack(packed, ARRAY_TYPES[type].BYTES_PER_ELEMENT));
      }
      return new Layer(shape, type, pieceDepth, pieces, this.onArrival);
    });
  }

  /** The address of a part that is one file. */
  url(part, type) {
    return this.#once(part, async () => {
      const content = await this.#unpack(await this.#fetchPiece(part, 0), 1);
      return URL.createObjectURL(new Blob([content], { type }));
    });
  }

  close() {
    for (const worker of this.#workers) worker.terminate();
  }

  #once(part, load) {
    if (!this.#loaded.has(part)) this.#loaded.set(part, load());
    return this.#loaded.get(part);
  }

  #unpack(packed, itemBytes) {
    const { port1, port2 } = new MessageChannel();
    this.#workers[this.#jobs++ % this.#workers.length].postMessage({ packed, itemBytes }, [port2, packed.buffer]);
    return new Promise((resolve, reject) => {
      port1.onmessage = ({ data }) => {
        port1.close();
        return data ? resolve(data) : reject(new Error("its data are damaged, or do not fit in memory."));
      };
    });
  }
}

/** A worker runs this from its text, so it can use nothing else in this file. */
async function unpackInWorker({ data: { packed, itemBytes }, ports: [port] }) {
  try {
    // A gzip stream ends with the length of its content.
    const length = new DataView(packed.buffer, packed.byteOffset).getUint32(packed.byteLength - 4, true);
    const content = new Uint8Array(length);
    const reader = new Response(packed).body.pipeThrough(new DecompressionStream("gzip")).getReader();
    // The stream has the first bytes of all items, then their second bytes, and so on.
    let place = 0;
    const spread = (bytes) => {
      let at = place;
      for (let n = 0; n < bytes.length; n++) {
        content[at] = bytes[n];
        at += itemBytes;
        if (at >= length) at -= length - 1;
      }
      place = at;
    };
    for (let read = await reader.read(); !read.done; read = await reader.read()) spread(read.value);
    port.postMessage(content.buffer, [content.buffer]);
  } catch {
    port.postMessage(null);
  }
}
