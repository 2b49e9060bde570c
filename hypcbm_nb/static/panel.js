// Shows HTML from the kernel, and sends what the user does with it back as actions.

// Patching in place keeps the focus, a slider's drag and open <details>.
function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  const { value, checked } = wanted;
  for (const { name } of [...node.attributes]) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
  const inUse = node.matches(":active, [type=search]:focus");
  if (node.type === "checkbox") node.checked = checked;
  else if (node.matches("input:not([type=file]), select[data-action]") && !inUse) node.value = value;
}

function patchChildren(node, wanted) {
  const [now, next] = [[...node.childNodes], [...wanted.childNodes]];
  next.forEach((child, i) => (now[i] ? patch(now[i], child) : node.append(child)));
  now.slice(next.length).forEach((child) => child.remove());
}

// A kernel's socket refuses large messages, and an encoder needs few pixels.
async function smallEnough(file) {
  if (file.size < 5e6) return file.arrayBuffer();
  const picture = await createImageBitmap(file);
  const scale = 1024 / Math.max(picture.width, picture.height);
  const canvas = new OffscreenCanvas(picture.width * scale, picture.height * scale);
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  return (await canvas.convertToBlob()).arrayBuffer();
}

function render({ model, el }) {
  el.innerHTML = `<section class="hc" data-lm-suppress-shortcuts="true"><div></div><div class="hc-problem" role="alert"></div></section>`;
  const [root, body, problem] = [el.firstChild, ...el.firstChild.children];
  const next = document.createElement("template");
  const draw = () => {
    next.innerHTML = model.get("html");
    patchChildren(body, next.content);
    problem.textContent = model.get("problem");
  };

  // While the kernel works, only a slider's latest position is kept.
  let waiting = null;
  const send = (action, args, buffers = []) => {
    root.ariaBusy = "true";
    model.send({ action, args }, undefined, buffers);
  };
  model.on("msg:custom", () => {
    root.ariaBusy = "false";
    if (waiting) send(...waiting);
    waiting = null;
  });
  const act = (control, ...more) => [control.dataset.action, [...JSON.parse(control.dataset.args ?? "[]"), ...more]];
  const sendLatest = (message) => (root.ariaBusy === "true" ? (waiting = message) : send(...message));
  const upload = (file) =>
    file &&
    smallEnough(file).then(
      (bytes) => send("upload", [file.name], [bytes]),
      () => (problem.textContent = `Cannot read ${file.name} as a picture.`),
    );

  root.addEventListener("click", ({ target }) => {
    const button = target.closest("button[data-action]");
    const choice = button?.hasAttribute("data-choice") ? [Number(button.parentNode.querySelector("select").value)] : [];
    if (button) send(...act(button, ...choice));
  });
  let typing;
  root.addEventListener("input", ({ target }) => {
    if (target.type === "range") sendLatest(act(target, target.valueAsNumber));
    if (target.type !== "search") return;
    clearTimeout(typing);
    typing = setTimeout(() => sendLatest(act(target, target.value)), 300);
  });
  root.addEventListener("change", ({ target }) => {
    if (target.type === "file") upload(target.files[0]);
    else if (target.type === "checkbox") send(...act(target, target.checked));
    else if (target.matches("select[data-action], [type=number]")) send(...act(target, Math.round(target.value)));
  });
  for (const type of ["dragover", "drop"]) {
    root.addEventListener(type, (event) => {
      if (!root.querySelector("[type=file]")) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "drop") upload(event.dataTransfer.files[0]);
    });
  }
  model.on("change:html", draw);
  model.on("change:problem", draw);
  draw();
}

export default { render };
