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
  const { images, users, branch, aperture, crops } = report.concepts[node];
  const weights = users.map(([label, weight]) => `${label} ${weight > 0 ? "+" : ""}${weight.toFixed(1)}`).join(", ");
  const pictures = images.map(({ row, score, label, name }) =>
    element("div", { className: "hc-tile", title: name }, element("span", { className: "hc-thumb" }, element("img", { src: report.thumbnails[row], alt: "" }), element("small", {}, label)), element("span", { className: "hc-score" }, score)),
  );
  document.getElementById("concept").replaceChildren(
    element("h3", {}, name),
    ...(crops ? [element("img", { className: "hc-crops", src: crops, alt: `Crops of ${name}` })] : []),
    element("div", { className: "hc-gallery" }, ...pictures),
    element("p", {}, weights ? `When clearly seen, it counts for ${weights}` : "No class has a weight on it."),
  );
  return { selected: node, branch, aperture };
}

function select(name, scroll = true) {
  mark(showConcept(name));
  if (scroll) reveal(document.getElementById("concept"));
}

function send({ action, args, id }) {
  if (action === "select") select(args[0]);
  listeners.get("msg:custom")({ id });
}
disk.render({ model: { get: (key) => values[key], on: (event, listener) => listeners.set(event, listener), send }, el: document.getElementById("disk") });
if (values.marks.reasons.length) showConcept(report.scene.names[values.marks.reasons[0]]);
for (const card of document.querySelectorAll(".examples > section")) {
  const keys = [...card.querySelectorAll("[data-heat]")].map(({ dataset }) => dataset.heat);
  const picture = (key) => report.heat[JSON.parse(key)[0]][JSON.parse(key)[1]];
  showHeat(card, new Map(keys.map((key) => [key, picture(key)])))();
}
document.addEventListener("click", ({ target }) => {
  const { action, args, example, name } = target.closest("button")?.dataset ?? {};
  // A finger cannot point, so its tap is for the heat map, which must stay in view.
  if (action === "select") select(JSON.parse(args)[0], matchMedia("(hover: hover)").matches);
  if (!example) return;
  const { active, image, reasons } = report.marks[example];
  mark({ active, image, reasons, selected: -1, branch: [], aperture: null });
  if (reasons.length) select(report.scene.names[reasons[0]], false);
  else document.getElementById("concept").replaceChildren(element("p", {}, "No concept counts in this photo."));
  document.getElementById("lit").textContent = name;
  reveal(document.getElementById("disk"), Infinity);
});
