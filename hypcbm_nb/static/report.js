// Drives the disk without a kernel, from the data inside the page.

const report = JSON.parse(document.getElementById("data").textContent);
const values = { scene: report.scene, marks: report.marks[0], problem: "" };
const listeners = [];
const element = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};

function mark(changes) {
  values.marks = { ...values.marks, ...changes };
  listeners.forEach((listener) => listener());
}

function showConcept(name) {
  const node = report.scene.names.lastIndexOf(name);
  const { images, users, branch, aperture } = report.concepts[node];
  const weights = users.map(([label, weight]) => `${label} ${weight > 0 ? "+" : ""}${weight.toFixed(1)}`).join(", ");
  const pictures = images.map(({ row, score, label, name }) =>
    element("div", { title: name }, element("img", { src: report.thumbnails[row], alt: label }), `${score.toFixed(2)} ${label}`),
  );
  document.getElementById("concept").replaceChildren(
    element("h3", {}, name),
    element("div", { className: "hc-gallery" }, ...pictures),
    element("p", {}, weights ? `Used by ${weights}` : "No class has a weight on it."),
  );
  mark({ selected: node, branch, aperture });
}

const kernelStandIn = { get: (key) => values[key], on: (_, listener) => listeners.push(listener), send: ({ args }) => showConcept(args[0]) };
disk.render({ model: kernelStandIn, el: document.getElementById("disk") });
document.addEventListener("click", ({ target }) => {
  const { action, args, example } = target.closest("button")?.dataset ?? {};
  if (action === "select") showConcept(JSON.parse(args)[0]);
  if (example) mark({ active: report.marks[example].active, image: report.marks[example].image });
});
