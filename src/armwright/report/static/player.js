// The controls of each <figure class="player">, and the time cursor on the charts beside it.

const embedded = (parent, kind) => JSON.parse(parent.querySelector(`script.${kind}`).textContent);

class Player {
  constructor(figure, stage) {
    const clip = embedded(figure, "clip"), find = (selector) => figure.querySelector(selector);
    Object.assign(this, { stage, clip, time: clip.mark?.standing ? clip.mark.time : 0, playing: false, camera: { ...clip.camera, zoom: 1 } });
    [this.canvas, this.button, this.scrubber, this.clock, this.speed, this.choice] =
      ["canvas", ".play", "input", "output", ".speed", ".track"].map(find);
    this.tracks = clip.tracks.map((text) => unpack(text, Float32Array));
    this.reference = clip.reference === null ? null : unpack(clip.reference, Float32Array);
    this.ground = stage.ground(clip.camera);
    this.surroundings = stage.surroundings(clip);
    this.paths = new Map();
    this.beside = figure.nextElementSibling;
    this.cursors = [];

    this.button.onclick = () => this.play(!this.playing);
    find(".closest").onclick = () => {
      this.play(false);
      this.seek(clip.mark.time);
    };
    this.scrubber.oninput = () => this.seek(this.scrubber.valueAsNumber);
    this.choice.onchange = () => this.refresh();
    this.followPointer();
    this.charts = [...this.beside.querySelectorAll(".js-plotly-plot")];
    for (const chart of this.charts) {
      chart.on("plotly_hover", ({ xvals, points }) => this.playing || this.seek(xvals?.[0] ?? points[0].x));
      for (const event of ["plotly_afterplot", "plotly_relayout"]) chart.on(event, () => this.refresh());
    }
    new ResizeObserver(() => this.refresh()).observe(this.canvas);
  }

  followPointer() {
    const { canvas, camera } = this;
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = ({ buttons, shiftKey, movementX, movementY }) => {
      if (!buttons) return;
      const right = unit(cross(camera.up, camera.toward)), above = cross(camera.toward, right);
      const dragged = (point, k) => add(add(point, right, -k * movementX), above, k * movementY);
      const turned = unit(dragged(camera.toward, 0.008));
      if (shiftKey) camera.centre = dragged(camera.centre, (2 * camera.radius) / camera.zoom / canvas.clientHeight);
      else if (Math.abs(dot(turned, camera.up)) < 0.995) camera.toward = turned;
      this.refresh();
    };
    const zoom = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // the page scrolls
      event.preventDefault();
      camera.zoom = Math.min(100, Math.max(0.3, camera.zoom * 1.1 ** -Math.sign(event.deltaY)));
      this.refresh();
    };
    canvas.addEventListener("wheel", zoom, { passive: false });
  }

  play(playing) {
    Object.assign(this, { playing, lastTick: performance.now() });
    this.button.textContent = playing ? "Pause" : "Play";
    this.seek(playing && this.time >= this.clip.duration ? 0 : this.time);
  }

  seek(time) {
    this.time = Math.min(Math.max(time, 0), this.clip.duration);
    this.refresh();
  }

  /** Draws once in the next frame, however often it is called. */
  refresh() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      if (this.playing) {
        const now = performance.now();
        this.seek(this.time + (this.speed.value * (now - this.lastTick)) / 1000);
        this.lastTick = now;
        if (this.time >= this.clip.duration) this.play(false);
      }
      this.draw();
    });
  }

  poses(track, time) {
    const { bodies } = this.stage.scene, last = this.clip.frames - 1, n = bodies.length;
    const place = (time / this.clip.duration || 0) * last, row = Math.min(Math.floor(place), last - 1);
    const between = (a, b) => a + (place - row) * (b - a);
    return bodyPoses(bodies, bodies.map((_, i) => between(track[row * n + i], track[(row + 1) * n + i])));
  }

  toolPosition(track, time) {
    const { body, point } = this.stage.scene.tip;
    const { x, y, z } = this.poses(track, time)[body].transformPoint(new DOMPoint(...point));
    return [x, y, z];
  }

  toolPath(track) {
    const { stage, clip } = this, length = Math.min(clip.frames, 2000);
    if (stage.scene.tip && !this.paths.has(track)) {
      const points = Array.from({ length }, (_, i) => this.toolPosition(track, (clip.duration * i) / (length - 1)));
      this.paths.set(track, [stage.lines(points, stage.scene.colours.path, true)]);
    }
    return this.paths.get(track) ?? [];
  }

  draw() {
    const { canvas, time } = this, track = this.tracks[this.choice.value], scale = Math.max(devicePixelRatio, 1.5);
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((x) => Math.round(scale * x));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const ghost = this.reference && this.poses(this.reference, time);
    const { mark } = this.clip, marked = mark?.standing || (mark && time === mark.time);
    const glass = this.surroundings.glass.filter(({ span }) => !span || (span[0] <= time && time <= span[1]));
    const around = { ...this.surroundings, glass, ...(marked ? {} : { mark: [] }) };
    const lines = [...this.ground, ...this.toolPath(track)];
    this.stage.draw(canvas, this.camera, lines, this.poses(track, time), ghost, around);
    this.scrubber.value = time;
    this.clock.value = `${time.toFixed(3)} s`;
    this.drawCursors();
  }

  /** Lines laid over the panels, as redrawing the charts would be too slow for playback. */
  drawCursors() {
    const origin = this.beside.getBoundingClientRect();
    const panels = this.charts.flatMap((chart) => {
      const [start, end] = chart.layout.xaxis.range, share = (this.time - start) / (end - start);
      return [...chart.querySelectorAll(".nsewdrag")].map((panel) => [panel.getBoundingClientRect(), share]);
    });
    panels.forEach(([{ x, y, width, height }, share], i) => {
      this.cursors[i] ??= this.beside.appendChild(Object.assign(document.createElement("div"), { className: "cursor" }));
      const transform = `translate(${x - origin.x + share * width}px, ${y - origin.y}px)`;
      Object.assign(this.cursors[i].style, { transform, height: `${height}px` });
      this.cursors[i].hidden = !(share >= 0 && share <= 1);
    });
  }
}

addEventListener("DOMContentLoaded", () => {
  const gl = document.createElement("canvas").getContext("webgl2", { alpha: false });
  const stage = gl && new Stage(gl, embedded(document, "scene"));
  for (const figure of document.querySelectorAll(".player")) {
    if (stage) figure.player = new Player(figure, stage);
    else figure.textContent = "Playback needs WebGL 2, which is off in this browser.";
  }
});
