// Shows HTML from the kernel, and sends what the user does with it back as actions.

// Patching in place keeps the focus, a slider's drag and open <details>.
function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName || node.type !== wanted.type) return node.replaceWith(wanted);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.matches(".hc-heat") !== wanted.matches(".hc-heat")) return node.replaceWith(wanted);
  if (node.matches(".hc-heat")) return;
  const { value, checked } = wanted;
  // What is being typed must outlast a redraw that is about something else.
  const typing = node.type === "text" && node === document.activeElement && node.dataset.args === wanted.dataset.args && node.typed;
  for (const { name } of [...node.attributes]) {
    if (name !== "open" && !(name === "src" && wanted.dataset.thumb) && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
  // An answer to an earlier key must not undo a later one.
  const inUse = typing || node.matches(":active, [type=search]:focus") || (node.matches(":focus") && node.unanswered);
  if (node.type === "checkbox") node.checked = checked;
  else if (node.matches("input:not([type=file]), select") && !inUse) node.value = value;
}

function patchChildren(node, wanted) {
  const [now, next] = [[...node.childNodes], [...wanted.childNodes]];
  next.forEach((child, i) => (now[i] ? patch(now[i], child) : node.append(child)));
  now.slice(next.length).forEach((child) => child.remove());
}

// The focus belongs to what a control does, not to its place. If that is gone, no other control inherits it.
const purpose = ({ dataset }) => dataset.focus ?? (dataset.action && dataset.action + dataset.args);
function keepingFocus(root, change) {
  const held = root.contains(document.activeElement) && document.activeElement;
  const was = held && purpose(held);
  change();
  if (!was || (held.isConnected && !held.disabled && purpose(held) === was)) return;
  const heir = [...root.querySelectorAll("[data-action]:enabled")].find((control) => purpose(control) === was);
  (heir ?? root).focus({ preventScroll: true });
}

// Dragging over the photo draws a box, which is reported in the photo's own pixels. A click points at a spot.
function markRegions(root, marked, pointed) {
  root.addEventListener("pointerdown", (down) => {
    const photo = down.target.closest("[data-regions], [data-spots]");
    if (!photo || down.button) return;
    down.preventDefault();
    const [frame, [key, ...size]] = [photo.getBoundingClientRect(), JSON.parse(photo.dataset.regions ?? "[]")];
    const within = (value) => Math.min(1, Math.max(0, value));
    const share = ({ clientX, clientY }) => [within((clientX - frame.left) / frame.width), within((clientY - frame.top) / frame.height)];
    const span = (event) => [Math.min, Math.max].flatMap((pick) => share(down).map((start, axis) => pick(start, share(event)[axis])));
    const box = photo.appendChild(Object.assign(document.createElement("i"), { className: "hc-box hc-yes", hidden: true }));
    const drag = new AbortController();
    const on = (type, listener) => photo.addEventListener(type, listener, { signal: drag.signal });
    photo.setPointerCapture(down.pointerId);
    on("pointermove", (event) => {
      const [left, top, right, bottom] = span(event);
      box.hidden = !size.length;
      box.style.inset = [top, 1 - right, 1 - bottom, left].map((part) => `${100 * part}%`).join(" ");
    });
    on("pointerup", (event) => {
      const edges = span(event);
      const sides = [edges[2] - edges[0], edges[3] - edges[1]];
      if (Math.max(...sides) <= 0.03 && photo.hasAttribute("data-spots")) pointed(share(down));
      else if (Math.min(...sides) > 0.03 && size.length) marked(key, !event.shiftKey, edges.map((part, i) => part * size[i % 2]));
    });
    on("lostpointercapture", () => (drag.abort(), box.remove()));
  });
}

// Keys such as Y and N press the buttons beside the focus. In a gallery they go on to the next image, as the arrows do.
function pressByKey(event) {
  const group = event.target.closest("[data-keys]");
  if (!group || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("[type=text]")) {
    if (event.key === "Escape") group.querySelector("[data-home]")?.focus();
    return;
  }
  const button = [...group.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === event.key.toLowerCase());
  const tiles = group.matches(".hc-tile") ? [...group.parentNode.children] : [];
  const across = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  const step = button ? 1 : { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step) return;
  event.preventDefault();
  if (button?.matches("input")) button.focus();
  else if (!event.repeat) button?.click();
  tiles[tiles.indexOf(group) + step]?.querySelector("button").focus();
}

async function offer({ name, size }, send) {
  const pieces = [];
  for (let start = 0; start < size; start += pieces.at(-1).byteLength) pieces.push((await send("next_piece", [start]))[1][0]);
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob(pieces)) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Any other button does its work once, however often it is hit before the page has caught up.
const REPEATED = /(^|\.)(step|step_error|turn_page|go_to|undo|redo|pick|mark)$/;

function render({ model, el }) {
  el.innerHTML = `<section class="hc hc-panel-${model.get("_view")}" tabindex="-1" data-lm-suppress-shortcuts="true">${FRAME}</section>`;
  const [root, next, maps] = [el.firstChild, document.createElement("template"), new Map()];
  const { ask, send, upload } = connect(model, root);
  const updateHeat = showHeat(root, maps);
  const fetchSoon = fetchHeat(root, maps, ask, updateHeat);
  const fillThumbnails = fetchThumbnails(root, ask);
  // The keys work as soon as a tab that has them is opened. Its content and its showing arrive in either order.
  const goHome = () => root.querySelector("[data-home]")?.focus({ preventScroll: true });
  const takeFocus = () => {
    const from = document.activeElement;
    if (from === document.body || (root.closest(".hc-explorer")?.contains(from) && !root.contains(from))) goHome();
  };
  new ResizeObserver(() => root.offsetWidth && takeFocus()).observe(root);
  const draw = () => {
    next.innerHTML = model.get("html");
    keepingFocus(root, () => patchChildren(root.firstChild, next.content));
    updateHeat();
    fetchSoon();
    fillThumbnails();
  };

  const act = ({ dataset }, ...more) => [dataset.action, [...JSON.parse(dataset.args ?? "[]"), ...more], dataset.reveal];
  // While the kernel works, only a field's latest value is kept.
  async function sendValue(field, value) {
    field.latest = act(field, value);
    if (field.unanswered) return;
    field.unanswered = true;
    for (let sent; sent !== field.latest; ) await send(...(sent = field.latest));
    field.unanswered = false;
  }
  root.addEventListener("click", async ({ target, detail, shiftKey }) => {
    if (target.matches("[data-copy]")) {
      await navigator.clipboard.writeText(root.querySelector("pre").textContent);
      target.textContent = "Copied";
    }
    const button = target.closest("button[data-action]");
    if (!button || (!REPEATED.test(button.dataset.action) && (detail > 1 || button.unanswered))) return;
    const choice = button.hasAttribute("data-choice") ? [Number(button.parentNode.querySelector("select").value)] : [];
    button.unanswered = true;
    const [answer] = await send(...act(button, ...choice, ...(button.hasAttribute("data-shift") ? [shiftKey] : [])));
    if (answer?.size) await offer(answer, send);
    button.unanswered = false;
    if (button.dataset.action === "open_look") goHome();
  });
  let typing;
  root.addEventListener("input", ({ target, inputType }) => {
    target.typed = true;
    if (inputType === "insertReplacementText" && target.list) sendText(target); // A pick from its list.
    if (target.type === "range") sendValue(target, target.valueAsNumber);
    if (target.type !== "search") return;
    clearTimeout(typing);
    typing = setTimeout(() => sendValue(target, target.value), 300);
  });
  const commit = (field) => field.value !== "" && sendValue(field, Math.round(field.value));
  root.addEventListener("change", ({ target }) => {
    if (target.type === "file") {
      upload([...target.files], target.dataset.action);
      target.value = ""; // Or the same file could not be chosen again.
    } else if (target.type === "checkbox") send(...act(target, target.checked));
    else if (target.matches("select, [type=number]")) commit(target);
    else if (target.type === "text" && target.typed && !target.hasAttribute("data-enter")) sendText(target);
  });
  // A field with `data-enter` changes the model or a label, so leaving it half typed does nothing.
  const sendText = (field) => ((field.typed = false), send(...act(field, field.value)));
  root.addEventListener("keydown", async ({ target, key, isComposing }) => {
    if (key !== "Enter" || isComposing || target.type !== "text" || !target.typed) return;
    await sendText(target);
    if (!root.lastChild.textContent) goHome();
  });
  root.addEventListener("keydown", pressByKey);
  markRegions(root, (...args) => send("mark", args, "concept"), (spot) => send("point_at", spot));
  model.on("change:html", draw);
  draw();
}

export default { render };
