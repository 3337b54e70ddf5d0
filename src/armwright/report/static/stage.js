// Draws the arm with WebGL 2, on one hidden canvas that all of a page's players copy from.
"use strict";

const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const add = (a, b, k = 1) => a.map((x, i) => x + k * b[i]);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const unit = (a) => a.map((x) => x / Math.hypot(...a));

const FIELD_OF_VIEW = 0.5; // rad, across the shorter side

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
uniform mat4 toEye, projection;
uniform float dotWidth; // a point's width in pixels
out vec3 place, blended;
void main() {
  gl_PointSize = dotWidth;
  place = (toEye * vec4(position, 1)).xyz;
  blended = mat3(toEye) * normal;
  gl_Position = projection * vec4(place, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec3 place, blended;
uniform vec4 colour;
uniform int shading; // 0: none, 1: by facet, 2: smooth, 3: round dots
out vec4 pixel;
void main() {
  if (shading == 3 && length(gl_PointCoord - 0.5) > 0.5) discard;
  vec3 n = normalize(shading == 2 ? blended : cross(normalize(dFdx(place)), normalize(dFdy(place))));
  float key = max(dot(n, normalize(vec3(-0.4, 0.7, 0.6))), 0.0);
  vec3 lit = colour.rgb * (0.44 + 0.44 * key + 0.22 * abs(n.z)) + 0.12 * pow(key, 24.0);
  pixel = vec4(shading % 3 == 0 ? colour.rgb : lit, colour.a);
}`;

/** T_world_body for each body, from its joint's position. The world's own is at index -1. */
function bodyPoses(bodies, positions) {
  const poses = { [-1]: new DOMMatrix() };
  bodies.forEach(({ parent, placement, slides }, i) => {
    const joint = poses[parent].multiply(new DOMMatrix(placement));
    poses[i] = slides ? joint.translate(0, 0, positions[i]) : joint.rotate((positions[i] * 180) / Math.PI);
  });
  return poses;
}

function vertexNormals(vertices, faces) {
  const normals = new Float32Array(vertices.length);
  for (let f = 0; f < faces.length; f += 3) {
    const corners = [...faces.subarray(f, f + 3)];
    const [a, b, c] = corners.map((i) => vertices.subarray(3 * i, 3 * i + 3));
    const area = cross(add(b, a, -1), add(c, a, -1));
    for (const i of corners) area.forEach((x, axis) => (normals[3 * i + axis] += x));
  }
  return normals.map((x, i) => x / (Math.hypot(...normals.subarray(i - (i % 3), i - (i % 3) + 3)) || 1));
}

const pointsOf = ({ vertices, low, step }) =>
  Float32Array.from(unpack(vertices, Uint16Array), (x, i) => low[i % 3] + step * x);

class Stage {
  constructor(gl, scene) {
    Object.assign(this, { gl, scene, program: gl.createProgram() });
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    const names = ["toEye", "projection", "colour", "shading", "dotWidth"];
    this.uniforms = Object.fromEntries(names.map((x) => [x, gl.getUniformLocation(this.program, x)]));
    gl.enable(gl.DEPTH_TEST);
    gl.depthFunc(gl.LEQUAL);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA);
    const parts = scene.parts.map((part) => this.solid(part));
    [this.parts, this.glass] = [parts.filter((x) => !x.outline), parts.filter((x) => x.outline)];
  }

  upload(...attributes) {
    const { gl } = this, array = gl.createVertexArray();
    gl.bindVertexArray(array);
    attributes.forEach((values, location) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3, gl.FLOAT, false, 0, 0);
    });
    return array;
  }

  /** One that has creases is seen through, and gets an outline. */
  solid(part) {
    const { gl } = this, { body = -1, colour, opacity, wide, smooth } = part, points = pointsOf(part);
    const indices = (text) => Uint32Array.from(unpack(text, wide ? Uint32Array : Uint16Array));
    const item = (mode, corners, shading, ...attributes) => {
      const array = this.upload(points, ...attributes);
      gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, corners, gl.STATIC_DRAW);
      return { array, shading, body, colour, paint: () => gl.drawElements(mode, corners.length, gl.UNSIGNED_INT, 0) };
    };
    const faces = indices(part.faces), outline = part.creases !== null && item(gl.LINES, indices(part.creases), 0);
    if (outline) outline.colour = colour.map((x) => 0.7 * x);
    return { ...item(gl.TRIANGLES, faces, ...(smooth ? [2, vertexNormals(points, faces)] : [1])), outline, opacity, span: part.span };
  }

  dots(points, colour, width) {
    const { gl } = this, paint = () => gl.drawArrays(gl.POINTS, 0, points.length / 3);
    return { array: this.upload(points), paint, shading: 3, colour, width, body: -1 };
  }

  /** A clip's obstacles, cloud and closest pair, any of which it may lack. */
  surroundings({ obstacles = [], cloud, mark }) {
    const ends = mark && new Float32Array(mark.points.flat());
    return {
      glass: [...this.glass, ...obstacles.map((x) => this.solid(x))],
      cloud: cloud ? [this.dots(pointsOf(cloud), cloud.colour, 2.5)] : [],
      mark: mark ? [this.dots(ends, [1, 1, 1], 17), this.dots(ends, mark.colour, 12), this.lines(mark.points, mark.colour)] : [],
    };
  }

  lines(points, colour, joined = false) {
    const { gl } = this, paint = () => gl.drawArrays(joined ? gl.LINE_STRIP : gl.LINES, 0, points.length);
    return { array: this.upload(new Float32Array(points.flat())), paint, shading: 0, colour, body: -1 };
  }

  /** A grid through the base, with cells of a round size, and the world's axes in red, green and blue. */
  ground({ up, radius }) {
    const decade = 10 ** Math.floor(Math.log10(radius / 3));
    const cell = decade * [5, 2, 1].find((x) => x * decade <= radius / 3 || x === 1);
    const axes = [[1, 0, 0], [0, 1, 0], [0, 0, 1]], level = axes.filter((axis) => !dot(axis, up));
    const { base } = this.scene, count = Math.round(radius / cell), points = [];
    for (let i = -count; i <= count; i++)
      for (const [a, b] of [level, [level[1], level[0]]])
        for (const end of [-count, count]) points.push(add(add(base, a, i * cell), b, end * cell));
    const arrows = axes.map((x) => this.lines([base, add(base, x, 2 * cell)], x.map((c) => 0.1 + 0.65 * c)));
    return [...arrows, this.lines(points, [0.8, 0.83, 0.87])].reverse();
  }

  /** Copies the picture onto `canvas`. `ghost` may be null. */
  draw(canvas, camera, lines, poses, ghost, { glass, cloud, mark }) {
    const { gl, uniforms } = this, { width, height } = canvas, { centre, radius, toward, up, zoom } = camera;
    if (!width || !height) return;
    if (gl.canvas.width !== width || gl.canvas.height !== height) Object.assign(gl.canvas, { width, height });
    const distance = radius / Math.sin(FIELD_OF_VIEW / 2), right = unit(cross(up, toward));
    const eye = [...right, 0, ...cross(toward, right), 0, ...toward, 0, ...add(centre, toward, distance), 1];
    const view = new DOMMatrix(eye).inverse(), near = distance / 8, far = 4 * distance;
    const focal = (zoom * Math.min(width, height)) / Math.tan(FIELD_OF_VIEW / 2);
    const depth = [(far + near) / (near - far), (2 * far * near) / (near - far)];
    const projection = [focal / width, 0, 0, 0, 0, focal / height, 0, 0, 0, 0, depth[0], -1, 0, 0, depth[1], 0];

    const show = (items, at, opacity = 1, colour = null) => {
      for (const item of items) {
        gl.uniformMatrix4fv(uniforms.toEye, false, view.multiply(at[item.body]).toFloat32Array());
        gl.uniform4fv(uniforms.colour, [...(colour ?? item.colour), opacity]);
        gl.uniform1f(uniforms.dotWidth, item.width ?? 1);
        gl.uniform1i(uniforms.shading, item.shading);
        gl.bindVertexArray(item.array);
        item.paint();
      }
    };
    gl.viewport(0, 0, width, height);
    gl.clearColor(0.965, 0.973, 0.984, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix4fv(uniforms.projection, false, projection);
    // All obstacles are painted first, and the arm over them. Only the nearest surface in front of the arm
    // then tints it, so that it shows through any number of walls.
    gl.depthMask(false);
    for (const item of glass) show([item], poses, item.opacity);
    show([...cloud, ...glass.map((x) => x.outline)], poses, 0.7);
    gl.depthMask(true);
    show([...lines, ...this.parts], poses);
    if (ghost) {
      // Pushed back along the line of sight, it hides in an arm that tracks well. The first pass writes
      // only depth, so that only its nearest surface is blended.
      projection[14] *= 1 - 0.02 * radius / distance;
      gl.uniformMatrix4fv(uniforms.projection, false, projection);
      for (const opacity of [0, 0.4]) show(this.parts, ghost, opacity, this.scene.colours.ghost);
    }
    for (const opacity of [0, 0.12]) show([...glass, ...cloud], poses, opacity);
    gl.clear(gl.DEPTH_BUFFER_BIT);
    show(mark, poses);
    canvas.getContext("2d").drawImage(gl.canvas, 0, 0);
  }
}
