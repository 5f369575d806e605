// The shader with which NiiVue draws our slices, and the textures that it reads.
//
// NiiVue itself would colour every voxel of every layer whenever the window or a label changed. It gets an empty box
// instead, and only the slices on the screen are coloured.

import { blankMissingRows, blendMap, borderColours, maskRows, windowed } from "./colouring.js";

// NiiVue finds only one uniform in each line.
export const SLICE_SHADER = `#version 300 es
precision highp float;
precision highp int;
uniform sampler2D pixels;
uniform sampler2D borders;
uniform highp usampler2D rows;
uniform int axCorSag;
uniform vec2 boxPerScan;
uniform float lineWidth;
uniform float fill;
uniform bool twoMasks;
in vec3 texPos;
out vec4 color;

bool outside(vec2 point) {
  return min(point.x, point.y) < 0.0 || max(point.x, point.y) >= 1.0;
}

ivec2 rowsAt(vec2 point) {
  return outside(point) ? ivec2(0) : ivec2(texelFetch(rows, ivec2(point * vec2(textureSize(rows, 0))), 0).xy);
}

vec4 border(int row, ivec4 beside) {
  vec4 found = vec4(0.0);
  for (int side = 0; side < 4; side++) {
    if (found.a == 0.0 && beside[side] != row) found = texelFetch(borders, ivec2(beside[side], row), 0);
  }
  return found;
}

void main() {
  vec2 inBox = axCorSag == 0 ? texPos.xy : axCorSag == 1 ? texPos.xz : texPos.yz;
  vec2 point = (inBox - 0.5) * boxPerScan + 0.5;
  vec2 across = lineWidth * dFdx(point), down = lineWidth * dFdy(point);
  color = vec4(outside(point) ? vec3(0.0) : texture(pixels, point).rgb, 1.0);
  ivec2 own = rowsAt(point);
  ivec2 a = rowsAt(point - across), b = rowsAt(point + across), c = rowsAt(point - down), d = rowsAt(point + down);

  vec4 inside = texelFetch(borders, own.xx, 0);
  color.rgb = mix(color.rgb, inside.rgb, fill * inside.a);
  vec4 solid = border(own.x, ivec4(a.x, b.x, c.x, d.x));
  color.rgb = mix(color.rgb, solid.rgb, solid.a);
  ivec2 square = ivec2(gl_FragCoord.xy / (2.0 * lineWidth));
  if (twoMasks && (square.x + square.y) % 2 == 0) {
    vec4 dashed = border(own.y, ivec4(a.y, b.y, c.y, d.y));
    color.rgb = mix(color.rgb, 0.75 + 0.25 * dashed.rgb, dashed.a);
  }
}`;

// NiiVue keeps its own textures in the lower units.
const TEXTURE_UNITS = { pixels: 13, rows: 14, borders: 15 };
const LINE_WIDTH = 2;
const FILL_OPACITY = 0.35;

export class Painter {
  #textures = new Map();

  constructor(gl, shader, geometry) {
    Object.assign(this, { gl, shader, geometry, scene: geometry.scene });
  }

  /** Get the shader ready to draw a plane of this view. `layers` holds the view's channels, masks and map. */
  prepare(plane, view, layers) {
    const { gl, scene, geometry } = this;
    const axes = [plane.across, plane.down];
    const size = axes.map((axis) => Math.min(scene.shape[axis], gl.getParameter(gl.MAX_TEXTURE_SIZE)));
    const index = view.position[plane.normal];
    const cut = (layer) => layer.cut(plane, index, size);
    const arrived = layers.all.map((layer) => layer.arrived);
    const looks = [view.channel, view.window, view.site, view.head, view.opacity];

    this.#bind("pixels", plane.name, [index, arrived, looks], () => {
      const pixels = windowed(layers.channels.map(cut), view.window);
      if (layers.map && view.opacity) blendMap(pixels, cut(layers.map), layers.head, view.opacity, scene.mapColours);
      if (plane.down === 2) blankMissingRows(pixels, size, layers.all);
      this.#upload(gl.RGBA8, size, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    });
    this.#bind("rows", plane.name, [index, arrived, view.hiddenMasks], () => {
      const masks = layers.masks.map((mask, which) => (view.hiddenMasks.includes(which) ? null : cut(mask)));
      this.#upload(gl.RG16UI, size, gl.RG_INTEGER, gl.UNSIGNED_SHORT, maskRows(masks, scene.values, size[0] * size[1]));
    });
    this.#bind("borders", "", view.hidden, () => {
      const rows = scene.values.length + 1;
      this.#upload(gl.RGBA8, [rows, rows], gl.RGBA, gl.UNSIGNED_BYTE, borderColours(scene, view.hidden));
    });

    const { uniforms } = this.shader;
    this.shader.use(gl);
    gl.uniform2f(uniforms.boxPerScan, ...axes.map((axis) => geometry.box[axis] / geometry.extent[axis]));
    gl.uniform1f(uniforms.lineWidth, LINE_WIDTH * devicePixelRatio);
    gl.uniform1f(uniforms.fill, view.filled ? FILL_OPACITY : 0);
    gl.uniform1i(uniforms.twoMasks, layers.masks.length > 1);
    for (const [name, unit] of Object.entries(TEXTURE_UNITS)) gl.uniform1i(uniforms[name], unit);
  }

  /** Bind a texture, and call `fill` if what it depends on has changed. */
  #bind(sampler, plane, dependsOn, fill) {
    const { gl } = this;
    const entry = this.#textures.get(sampler + plane) ?? { texture: gl.createTexture() };
    const content = JSON.stringify(dependsOn);
    gl.activeTexture(gl.TEXTURE0 + TEXTURE_UNITS[sampler]);
    gl.bindTexture(gl.TEXTURE_2D, entry.texture);
    if (entry.content !== content) fill();
    this.#textures.set(sampler + plane, { ...entry, content });
  }

  #upload(storage, [width, height], format, type, data) {
    const { gl } = this;
    gl.pixelStorei(gl.UNPACK_FLIP_Y_WEBGL, false);
    gl.texImage2D(gl.TEXTURE_2D, 0, storage, width, height, 0, format, type, data);
    for (const name of ["MIN_FILTER", "MAG_FILTER"]) gl.texParameteri(gl.TEXTURE_2D, gl[`TEXTURE_${name}`], gl.NEAREST);
    for (const name of ["WRAP_S", "WRAP_T"]) gl.texParameteri(gl.TEXTURE_2D, gl[`TEXTURE_${name}`], gl.CLAMP_TO_EDGE);
  }
}
