// Drives the disk and the heat maps without a kernel, from the data inside the page.

const report = JSON.parse(document.getElementById("data").textContent);
const values = { scene: report.scene, marks: report.marks[0], problem: "" };
const listeners = new Map();
const element = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};

function mark(changes) {
  values.marks = { ...values.marks, ...changes };
  listeners.get("change:marks")();
}

function showConcept(name) {
  const node = report.scene.names.lastIndexOf(name);
  const { images, users, branch, aperture } = report.concepts[node];
  const weights = users.map(([label, weight]) => `${label} ${weight > 0 ? "+" : ""}${weight.toFixed(1)}`).join(", ");
  const pictures = images.map(({ row, score, label, name }) =>
    element("div", { className: "hc-tile", title: name }, element("span", { className: "hc-thumb" }, element("img", { src: report.thumbnails[row], alt: label })), `${score} ${label}`),
  );
  document.getElementById("concept").replaceChildren(
    element("h3", {}, name),
    element("div", { className: "hc-gallery" }, ...pictures),
    element("p", {}, weights ? `Used by ${weights}` : "No class has a weight on it."),
  );
  mark({ selected: node, branch, aperture });
  reveal(document.getElementById("concept"));
}

function send({ action, args, id }) {
  if (action === "select") showConcept(args[0]);
  listeners.get("msg:custom")({ id });
}
disk.render({ model: { get: (key) => values[key], on: (event, listener) => listeners.set(event, listener), send }, el: document.getElementById("disk") });
for (const card of document.querySelectorAll(".examples > section")) {
  const keys = [...card.querySelectorAll("[data-heat]")].map(({ dataset }) => dataset.heat);
  const picture = (key) => report.heat[JSON.parse(key)[0]][JSON.parse(key)[1]];
  showHeat(card, new Map(keys.map((key) => [key, picture(key)])))();
}
document.addEventListener("click", ({ target }) => {
  const { action, args, example } = target.closest("button")?.dataset ?? {};
  if (action === "select") showConcept(JSON.parse(args)[0]);
  if (!example) return;
  const { active, image, reasons } = report.marks[example];
  mark({ active, image, reasons });
  reveal(document.getElementById("disk"));
});
