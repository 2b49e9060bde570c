// The Poincaré disk on a canvas. Points are [x, y] in the unit disk, treated as complex numbers.

const times = (a, b) => [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]];
const conjugate = (a) => [a[0], -a[1]];
const scaled = (a, factor) => [a[0] * factor, a[1] * factor];
const length2 = (a) => a[0] * a[0] + a[1] * a[1];
const polar = (radius, angle) => [radius * Math.cos(angle), radius * Math.sin(angle)];

// The hyperbolic translation that takes the origin to `by`.
function translate(z, by) {
  const below = [1 + by[0] * z[0] + by[1] * z[1], by[0] * z[1] - by[1] * z[0]];
  return scaled(times([z[0] + by[0], z[1] + by[1]], conjugate(below)), 1 / length2(below));
}

// A view shows z at translate(turn · z, shift). Two translations in a row also turn the plane.
const seen = (view, z) => translate(times(view.turn, z), view.shift);
function moved(view, by) {
  const twist = times(by, conjugate(view.shift));
  twist[0] += 1;
  const turn = times(view.turn, scaled(times(twist, twist), 1 / length2(twist)));
  const shift = translate(view.shift, by);
  return length2(shift) < 1 - 1e-9 ? { turn, shift } : view;
}
const HOME = { turn: [1, 0], shift: [0, 0] };

// The number of edges between `origin` and each of some nodes.
function distances(parents, origin, nodes) {
  const line = (node) => (node ? [node, ...line(parents[node])] : [0]);
  const above = line(origin);
  const apart = (path) => path.findIndex((node) => above.includes(node));
  return new Map(nodes.map((node) => [node, apart(line(node)) + above.indexOf(line(node)[apart(line(node))])]));
}

// A frame draws at most this many nodes, the largest branches first. The strongest active ones are drawn wherever they are.
const [MOST_DRAWN, ALWAYS_DRAWN] = [2000, 200];

// What a frame needs of a scene and of its marks, in forms that are quick to read.
function indexScene(scene) {
  const sizes = new Uint32Array(scene.names.length).fill(1);
  scene.parents.forEach((_, node) => {
    while (node) sizes[(node = scene.parents[node])]++;
  });
  const order = Uint32Array.from(sizes.keys()).sort((a, b) => sizes[b] - sizes[a] || a - b);
  const packed = (places) => places && Float64Array.from([...order].flatMap((node) => places[node] ?? [NaN, NaN]));
  return { sizes, order, packed: { tree: packed(scene.tree), embedding: packed(scene.embedding) } };
}
function indexMarks(marks) {
  const needed = [...new Set([marks.selected, marks.origin, marks.asked ?? -1, ...marks.reasons])].filter((node) => node > 0);
  const strongest = marks.active.toSorted((a, b) => b[1] - a[1]).slice(0, ALWAYS_DRAWN).map(([node]) => node);
  const [active, branch, silenced] = [new Map(marks.active), new Set([marks.selected, ...marks.branch]), new Set(marks.silenced)];
  return { needed, always: new Set([...needed, ...strongest]), active, branch, silenced };
}

// The nodes that have room. This loop visits every concept in every frame, so it makes no objects.
function roomy({ order, packed, mode, view, zoom, always }) {
  const [found, places] = [new Set(always), packed[mode]];
  // With c the point in the middle of the view, a node's room is (1 − |z|²)(1 − |c|²) / |1 − z·conj(c)|².
  const [x0, y0] = times(conjugate(view.turn), scaled(view.shift, -1));
  // Those near the middle go first, so the limit takes nodes from the rim only.
  for (const room of [0.15, 0.012 / zoom]) {
    const least = room / (1 - length2(view.shift));
    for (let i = 0; i < order.length && found.size < MOST_DRAWN; i++) {
      const x = places[2 * i], y = places[2 * i + 1], real = 1 - x0 * x - y0 * y, imaginary = x0 * y - y0 * x;
      if (1 - x * x - y * y >= least * (real * real + imaginary * imaginary)) found.add(order[i]);
    }
  }
  return found;
}

const MARKUP = `
<section class="hc hc-disk" data-lm-suppress-shortcuts="true">
  <div class="hc-row hc-line">
    <h3>Concepts</h3>
    <input type="search" placeholder="Find a concept" aria-label="Find a concept"><datalist></datalist>
    <select aria-label="View"><option value="tree">Tree</option><option value="embedding">Embedding</option></select>
  </div>
  <div class="hc-zoom">
    <button data-key="Home">Centre</button>
    <span><button data-key="+" aria-label="Zoom in">+</button> <button data-key="-" aria-label="Zoom out">−</button></span>
  </div>
  <canvas tabindex="0" role="application" aria-label="The concept tree. Arrow keys move, plus and minus zoom, Enter selects the concept nearest the centre."></canvas>
  <div class="hc-row hc-hint">
    <span class="hc-key hc-key-active">seen</span>
    <span class="hc-key hc-key-branch">selected branch</span><span>× switched off</span><span class="hc-end">Drag to move</span>
  </div>
  <p class="hc-hint"></p>
  <div class="hc-problem" role="alert"></div></section>`;

class Painter {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
  }

  measure() {
    const style = getComputedStyle(this.canvas);
    [this.ink, this.paper, this.blue, this.orange] = ["--ink", "--paper", "--blue", "--orange"].map((name) => style.getPropertyValue(name));
    this.family = style.fontFamily;
    this.side = this.canvas.clientWidth;
    this.canvas.width = this.canvas.height = Math.round(this.side * devicePixelRatio);
    this.widths = new Map();
  }

  pixel(z) {
    return [this.side / 2 + this.radius * z[0], this.side / 2 - this.radius * z[1]];
  }

  // A geodesic is an arc that meets the rim at right angles. A parabola through its middle is within a pixel or two.
  geodesic(a, b) {
    const [from, to] = [this.pixel(a), this.pixel(b)];
    const span = Math.abs(from[0] - to[0]) + Math.abs(from[1] - to[1]);
    if (span < 2) return;
    this.pen.moveTo(...from);
    if (span < 14) return this.pen.lineTo(...to);
    const far = translate(b, scaled(a, -1));
    const middle = translate(scaled(far, 1 / (1 + Math.sqrt(1 - length2(far)))), a);
    if (span > 160) return this.geodesic(a, middle), this.geodesic(middle, b);
    const [x, y] = this.pixel(middle);
    this.pen.quadraticCurveTo(2 * x - (from[0] + to[0]) / 2, 2 * y - (from[1] + to[1]) / 2, ...to);
  }

  path(colour, alpha, width, trace) {
    const { pen } = this;
    Object.assign(pen, { globalAlpha: alpha, strokeStyle: colour, fillStyle: colour, lineWidth: width || 1 });
    pen.beginPath();
    trace();
    if (width) pen.stroke();
    else pen.fill();
  }

  dot([x, y], radius) {
    this.pen.moveTo(x + radius, y);
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
  }

  cone(apex, aperture, view) {
    const axis = Math.atan2(apex[1], apex[0]);
    const at = (reach, angle) => this.pen.lineTo(...this.pixel(seen(view, translate(polar(reach, axis + angle), apex))));
    this.path(this.orange, 0.16, 0, () => {
      for (let i = 0; i < 24; i++) at(i / 24, -aperture);
      for (let i = -40; i <= 40; i++) at(0.9999, (aperture * i) / 40);
      for (let i = 23; i >= 0; i--) at(i / 24, aperture);
    });
  }

  // Labels go down in order of importance, wherever they touch no earlier label and hide no labelled node.
  // One that is `needed` moves away on a leader until it finds room. Each stands on paper, so no edge runs through it.
  labels(candidates) {
    const [placed, { pen, side }] = [[], this];
    const around = ({ at, size }) => [at[0] - size, at[1] - size, 2 * size, 2 * size];
    const buttons = [[0, 0, 62, 28], [side - 62, 0, 62, 28]];
    const taken = [...buttons, ...candidates.filter(({ needed }) => needed).map(around)];
    const free = (x, y, w, h) => !taken.some((box) => x < box[0] + box[2] && box[0] < x + w && y < box[1] + box[3] && box[1] < y + h);
    for (const item of candidates) {
      const { name, at, size, strong, needed } = item;
      if (!needed && !free(at[0] - 2, at[1] - 2, 4, 4)) continue;
      const [text, font] = [name.length > 28 ? `${name.slice(0, 27)}…` : name, `${strong ? "600 12px" : "12px"} ${this.family}`];
      if (!this.widths.has(font + text)) this.widths.set(font + text, ((pen.font = font), pen.measureText(text).width + 4));
      const [w, gap] = [this.widths.get(font + text), size + 2];
      const beside = [[at[0] + gap, at[1] - 7], [at[0] - gap - w, at[1] - 7]];
      const above = [[at[0] - w / 2, at[1] - gap - 14], [at[0] - w / 2, at[1] + gap]];
      const spots = [...(at[0] < side / 2 ? beside.reverse() : beside), ...above];
      for (let step = 2; needed && step < 40; step++) {
        for (const [x] of beside) spots.push([Math.max(0, Math.min(side - w, x)), at[1] - 7 + (step % 2 ? 16 : -16) * (step >> 1)]);
      }
      const choice = spots.findIndex(([x, y]) => x >= 0 && y >= 0 && x + w <= side && y + 14 <= side && free(x, y, w, 14));
      if (choice < 0) continue;
      const box = [...spots[choice], w, 14];
      if (choice > 3) this.path(this.ink, 0.7, 1, () => (pen.moveTo(...at), pen.lineTo(Math.max(box[0], Math.min(box[0] + w, at[0])), box[1] + 7)));
      taken.push(box, around(item));
      placed.push({ ...item, text, font, box });
      if (placed.length === 60) break;
    }
    this.path(this.paper, 1, 0, () => placed.forEach(({ box }) => pen.roundRect(...box, 4)));
    for (const { text, font, box, dim } of placed) {
      Object.assign(pen, { font, textBaseline: "middle", fillStyle: this.ink, globalAlpha: dim ? 0.65 : 1 });
      pen.fillText(text, box[0] + 2, box[1] + 7.5);
    }
    return placed;
  }

  // A change spreads from the concept that was named, one edge of the tree per beat. Returns the nodes ringed.
  ripples(nodes, { steps, beats }, marks) {
    const [raised, ringed] = [new Set(marks.raised), nodes.filter(({ node }) => beats > steps.get(node) && beats < steps.get(node) + 3)];
    for (const { node, at, size } of ringed) {
      const age = (beats - steps.get(node)) / 3;
      this.path(raised.has(node) ? this.blue : this.orange, 1 - age, 3, () => this.dot(at, size + 16 * age));
    }
    return ringed.map(({ name }) => name);
  }

  // Returns the nodes and labels drawn, for hit testing.
  paint(state) {
    const [{ pen, side }, { scene, sizes, marks, mode, view, zoom, wave, needed, active, branch, silenced }] = [this, state];
    this.radius = (side / 2 - 6) * zoom;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, side, side);
    const rim = () => this.dot(this.pixel([0, 0]), this.radius);
    this.path(this.ink, 0.25, 1, rim);
    const place = (node) => scene[mode][node] && seen(view, scene[mode][node]);
    const nodes = [];
    roomy(state).forEach((node) => {
      const z = place(node);
      if (!z) return;
      const room = (1 - length2(z)) * zoom;
      const size = (sizes[node] > 1 ? 2 + 4 * Math.min(1, room) : 1.2 + 2.6 * Math.min(1, room)) + (active.has(node) ? 1 : 0);
      // A crop needs room, unless it is one of the photo's reasons.
      const picture = state.pictures.get(node)?.complete && (room > 0.3 || needed.includes(node)) && state.pictures.get(node);
      nodes.push({ node, name: scene.names[node], at: this.pixel(z), room, size: picture ? 11 + 6 * Math.min(1, room) : size, picture });
    });
    if (mode === "embedding" && marks.aperture) this.cone(scene.embedding[marks.selected], marks.aperture, view);

    const edges = (keep) => () => {
      for (const { node, room } of nodes) {
        const parent = scene.parents[node];
        if (node && keep(node, parent, room) && scene[mode][parent]) this.geodesic(place(parent), place(node));
      }
    };
    const inBranch = (node, parent) => branch.has(node) && branch.has(parent);
    // Edges to far leaves would only blacken the rim.
    const clear = (node, room) => room > (sizes[node] > 1 ? 0.02 : 0.09);
    if (mode === "tree") {
      this.path(this.ink, 0.2, 1, edges((node, parent, room) => clear(node, room)));
      this.path(this.blue, 0.7, 1.5, edges((node, parent, room) => active.has(node) && room > 0.012 && !inBranch(node, parent)));
    }
    this.path(this.orange, 0.8, 1, edges((node, parent, room) => inBranch(node, parent) && clear(node, room)));

    const crowded = mode === "embedding" && nodes.length > 1000;
    const each = (keep, trace) => () => nodes.forEach((item) => item.node >= scene.first && keep(item.node) && trace(item));
    const round = ({ at, size, room }) => (room < 0.09 || crowded ? pen.rect(at[0] - 1, at[1] - 1, 2, 2) : this.dot(at, size));
    this.path(this.ink, 0.3, 0, each((node) => !active.has(node) && !silenced.has(node), round));
    for (const { node, at, size } of nodes) {
      if (active.has(node)) this.path(this.blue, 0.5 + 0.5 * active.get(node), 0, () => this.dot(at, size));
    }
    for (const { node, at, size, picture } of nodes.filter(({ picture }) => picture).sort((a, b) => active.has(a.node) - active.has(b.node))) {
      pen.save();
      this.path(this.paper, 1, 0, () => this.dot(at, size));
      pen.clip();
      pen.drawImage(picture, at[0] - size, at[1] - size, 2 * size, 2 * size);
      pen.restore();
      if (active.has(node)) this.path(this.blue, 1, 2, () => this.dot(at, size));
    }
    this.path(this.orange, 1, 1.5, each((node) => branch.has(node), (item) => (item.room >= 0.09 || item.node === marks.selected) && this.dot(item.at, item.size + (item.node === marks.selected ? 4 : 1))));
    const cross = ({ at: [x, y], size }) => {
      for (const sign of [1, -1]) pen.moveTo(x - size, y - sign * size), pen.lineTo(x + size, y + sign * size);
    };
    this.path(this.ink, 0.9, 1.5, each((node) => silenced.has(node), cross));

    const ringed = wave ? this.ripples(nodes, wave, marks) : [];

    // The selection and the photo's reasons come first, then all else that is lit, and only then the rest.
    const lit = (node) => active.has(node) || silenced.has(node) || needed.includes(node);
    const bulk = ({ node, room }) => room * Math.sqrt(sizes[node]);
    const merit = (item) => (needed.includes(item.node) ? 1e6 - needed.indexOf(item.node) : bulk(item) + 1e3 * lit(item.node));
    const inView = ({ at }) => at.every((part) => part >= 0 && part <= side);
    const candidates = nodes
      .filter((item) => item.name && inView(item) && (needed.includes(item.node) || (item.room > 0.04 && bulk(item) > (lit(item.node) ? 0.1 : 0.4))))
      .sort((a, b) => merit(b) - merit(a))
      .slice(0, 300)
      .map((item) => ({ ...item, needed: needed.includes(item.node), strong: needed.includes(item.node), dim: !lit(item.node) }));
    if (mode === "embedding" && marks.image) {
      const at = this.pixel(seen(view, marks.image));
      this.path(this.ink, 1, 0, () => pen.rect(at[0] - 5, at[1] - 5, 10, 10));
      candidates.unshift({ node: -1, name: "this image", at, size: 6, strong: true });
    }
    return { nodes: nodes.filter(({ node }) => node >= scene.first), labels: this.labels(candidates), ringed };
  }
}

function render({ model, el }) {
  el.innerHTML = MARKUP;
  const [canvas, search, list, chooser, hint, problem] = ["canvas", "input", "datalist", "select", "p", ".hc-problem"].map((part) => el.querySelector(part));
  search.setAttribute("list", (list.id = `hc-${Math.random().toString(36).slice(2)}`));
  const [painter, state] = [new Painter(canvas), { mode: "tree", view: HOME, zoom: 1 }];
  const { send } = connect(model, el.querySelector("section"));
  let [frame, glide] = [0, 0];
  canvas.drawn = { nodes: [], labels: [] };

  const redraw = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      if (state.wave) state.wave.beats = (performance.now() - state.wave.began) / 220;
      if (state.wave?.beats < state.wave?.last + 3) redraw();
      if (painter.side > 40) canvas.drawn = { ...painter.paint(state), marks: state.marks };
    });
  };
  const shift = (by) => ((state.view = moved(state.view, by)), redraw());
  function glideTo(node) {
    cancelAnimationFrame(glide);
    if (state.mode !== "tree") return;
    // A leaf in the centre would leave half the disk empty, so one of a small family is shown with that family.
    const parent = state.scene.parents[node];
    const centre = state.sizes[node] === 1 && state.sizes[parent] <= 30 ? parent : node;
    const [start, goal, began] = [state.view, seen(state.view, state.scene.tree[centre]), performance.now()];
    const reach = Math.sqrt(length2(goal));
    const step = () => {
      const t = matchMedia("(prefers-reduced-motion)").matches ? 1 : Math.min(1, (performance.now() - began) / 400);
      state.view = start;
      shift(scaled(goal, -Math.tanh(t * (2 - t) * Math.atanh(reach)) / (reach || 1)));
      if (t < 1) glide = requestAnimationFrame(step);
    };
    step();
  }
  const select = (node) => {
    if (node === state.marks.selected) glideTo(node);
    send("select", [state.scene.names[node]], "concept");
  };
  function update() {
    const [scene, marks, earlier] = [model.get("scene"), model.get("marks"), state.marks];
    if (scene !== state.scene) {
      Object.assign(state, indexScene(scene));
      state.pictures = new Map((scene.crops ?? []).map(([node, src]) => [node, Object.assign(new Image(), { onload: redraw, src })]));
      chooser.hidden = !scene.embedding;
    }
    Object.assign(state, { scene, marks }, indexMarks(marks));
    // A small tree is all in view already, and would only be pushed aside.
    const crowded = (node) => scene.names.length > 50 || length2(seen(state.view, scene.tree[node])) > 0.75;
    if (marks.selected > 0 && marks.selected !== earlier?.selected && crowded(marks.selected)) glideTo(marks.selected);
    const change = (each) => JSON.stringify([each.origin, each.raised, each.silenced]);
    if (earlier && change(marks) !== change(earlier)) {
      const still = marks.origin < 0 || matchMedia("(prefers-reduced-motion)").matches;
      const steps = !still && distances(scene.parents, marks.origin, [marks.origin, ...marks.raised, ...marks.silenced]);
      state.wave = steps && { steps, last: [...steps.values()].reduce((a, b) => Math.max(a, b)), began: performance.now() };
    }
    hint.textContent =
      state.mode === "tree"
        ? ""
        : `General concepts lie nearer the centre. Angles are distorted: their rank correlation with the true ones is ${scene.agreement}. The cone is a sketch; rings and colours come from the full dimension.${scene.names.length > MOST_DRAWN ? ` The ${MOST_DRAWN} most general or most active are drawn.` : ""}`;
    redraw();
  }

  const pointer = (event) => {
    const box = canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  const inDisk = ([x, y]) => {
    const z = [(x - painter.side / 2) / painter.radius, (painter.side / 2 - y) / painter.radius];
    return scaled(z, Math.min(1, 0.97 / Math.sqrt(length2(z))));
  };
  function nodeAt([x, y], within = 12) {
    const label = canvas.drawn.labels.find(({ box }) => x >= box[0] && x <= box[0] + box[2] && y >= box[1] && y <= box[1] + box[3]);
    if (label?.node >= state.scene.first) return label.node;
    let best = null;
    for (const { node, at, size, picture } of canvas.drawn.nodes) {
      const gap = Math.hypot(at[0] - x, at[1] - y) * (picture ? 12 / size : 1);
      if (gap < within) [best, within] = [node, gap];
    }
    return best;
  }
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    cancelAnimationFrame(glide);
    canvas.setPointerCapture(event.pointerId);
    drag = { from: pointer(event), view: state.view, far: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    const at = pointer(event);
    if (!drag) {
      const node = nodeAt(at);
      canvas.title = node ? state.scene.names[node] : "";
      canvas.style.cursor = node ? "pointer" : "";
    } else if ((drag.far ||= Math.hypot(at[0] - drag.from[0], at[1] - drag.from[1]) > 4)) {
      state.view = moved(drag.view, scaled(inDisk(drag.from), -1));
      shift(inDisk(at));
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    const node = drag && !drag.far && nodeAt(pointer(event));
    if (node) select(node);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  const zoomBy = (factor) => ((state.zoom = Math.min(6, Math.max(1, state.zoom * factor))), redraw());
  // The wheel scrolls the notebook until the disk has been clicked.
  canvas.addEventListener("wheel", (event) => {
    if (document.activeElement !== canvas && !event.ctrlKey) return;
    event.preventDefault();
    zoomBy(Math.exp(-event.deltaY / 500));
  }, { passive: false });
  const keys = {
    ArrowLeft: () => shift([0.1, 0]),
    ArrowRight: () => shift([-0.1, 0]),
    ArrowUp: () => shift([0, -0.1]),
    ArrowDown: () => shift([0, 0.1]),
    "+": () => zoomBy(1.3),
    "-": () => zoomBy(1 / 1.3),
    Home: () => (cancelAnimationFrame(glide), Object.assign(state, { view: HOME, zoom: 1 }), redraw()),
    Enter: () => select(nodeAt([painter.side / 2, painter.side / 2], Infinity)),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter")) return;
    event.preventDefault();
    keys[event.key]();
  });
  el.querySelectorAll("[data-key]").forEach((button) => button.addEventListener("click", keys[button.dataset.key]));
  chooser.addEventListener("change", () => ((state.mode = chooser.value), keys.Home(), update()));
  const matches = () => {
    const [text, { names, first }] = [search.value.trim().toLowerCase(), state.scene];
    const found = [...names.keys()].filter((node) => node >= first && names[node].toLowerCase().includes(text));
    return found.sort((a, b) => names[a].length - names[b].length);
  };
  search.addEventListener("input", () => list.replaceChildren(...matches().slice(0, 20).map((node) => new Option("", state.scene.names[node]))));
  const find = () => {
    const [best] = matches();
    problem.textContent = best ? "" : `No concept contains "${search.value}".`;
    if (best && search.value.trim()) select(best);
  };
  // A pick from the list counts as Enter. "change" would also come on leaving the field, and spoil the click that left it.
  search.addEventListener("input", ({ inputType }) => (inputType ?? "insertReplacementText") === "insertReplacementText" && find());
  search.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), find()));

  const refit = () => (painter.measure(), redraw());
  const [sizeWatch, themeWatch, scheme] = [new ResizeObserver(refit), new MutationObserver(() => setTimeout(refit, 300)), matchMedia("(prefers-color-scheme: dark)")];
  sizeWatch.observe(canvas);
  themeWatch.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  scheme.addEventListener("change", refit);
  for (const name of ["scene", "marks"]) model.on(`change:${name}`, update);
  update();
  return () => (sizeWatch.disconnect(), themeWatch.disconnect(), scheme.removeEventListener("change", refit));
}

export default { render };
