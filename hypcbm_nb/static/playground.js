// The cone playground: a draggable concept over shading that the kernel computes.

const SLIDERS = [["curvature", "c", 0.02, 2, 0.02], ["k", "K", 0.01, 0.3, 0.01], ["eta", "η", 0.5, 3, 0.05]];

function render({ model, el }) {
  const sliders = SLIDERS.map(([name, label, min, max, step]) =>
    `<label style="margin-right: 1.5em">${label} <input type="range" name="${name}" min="${min}" max="${max}" step="${step}"> <output></output></label>`);
  el.innerHTML = `<section class="hc" data-lm-suppress-shortcuts="true"><div class="hc-row">${sliders.join("")}</div>
    <canvas width="720" height="720" style="max-width: 360px" tabindex="0" aria-label="Drag the concept, or use the arrow keys"></canvas><p></p></section>`;
  ownKeys(el);
  const canvas = el.querySelector("canvas");
  const [pen, half] = [canvas.getContext("2d"), canvas.width / 2];
  const set = (name, value) => (model.set(name, value), model.save_changes());
  const moveTo = (x, y) => set("position", [x, y].map((part) => part * Math.min(1, 0.95 / Math.hypot(x, y))));

  function draw() {
    const shading = model.get("shading");
    const side = Math.sqrt(shading.byteLength);
    const [picture, layer] = [new ImageData(side, side), new OffscreenCanvas(side, side)];
    for (let i = 0; i < shading.byteLength; i++) picture.data.set([43, 140, 202, shading.getUint8(i)], 4 * i);
    layer.getContext("2d").putImageData(picture, 0, 0);
    pen.clearRect(0, 0, 2 * half, 2 * half);
    pen.drawImage(layer, 0, 0, 2 * half, 2 * half);
    const [x, y] = model.get("position");
    for (const [cx, cy, radius, colour] of [[0, 0, half - 2, "gray"], [0, 0, 2, "gray"], [x, y, 12, "#e07b00"]]) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: radius === 12 ? 8 : 2 });
      pen.beginPath();
      pen.arc(half * (1 + cx), half * (1 - cy), radius, 0, 2 * Math.PI);
      pen.stroke();
    }
    el.querySelector("p").textContent = model.get("caption");
    for (const input of el.querySelectorAll("input")) input.value = input.nextElementSibling.value = model.get(input.name);
  }

  el.addEventListener("input", ({ target }) => set(target.name, target.valueAsNumber));
  const follow = ({ buttons, offsetX, offsetY }) =>
    buttons && moveTo((2 * offsetX) / canvas.clientWidth - 1, 1 - (2 * offsetY) / canvas.clientHeight);
  canvas.addEventListener("pointerdown", follow);
  canvas.addEventListener("pointermove", follow);
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    if (!step) return;
    event.preventDefault();
    moveTo(...model.get("position").map((part, axis) => part + 0.02 * step[axis]));
  });
  for (const name of ["shading", "position", "caption"]) model.on(`change:${name}`, draw);
  draw();
}

export default { render };
