// What every panel does alike: keys, actions, dropped files, and bringing a result into view.

const FRAME = `<div></div><div class="hc-problem" role="alert"></div>`;

// A kernel's socket refuses large messages, so a file goes in pieces. The kernel reads formats that a browser cannot.
const [PIECE, LARGEST_FILE] = [4e6, 3e8];

// JupyterLab binds keys to whatever has the focus, so they must not get as far as the notebook.
function ownKeys(root) {
  root.addEventListener("keydown", (event) => event.stopPropagation());
}

// Scrolls only if less than this `depth` of the element can be seen.
function reveal(element, depth = 320) {
  if (!element) return;
  const { left, top, width, height } = element.getBoundingClientRect();
  const visible = (y) => element.contains(document.elementFromPoint(left + width / 2, top + y));
  if (!visible(Math.min(12, height / 2)) || !visible(Math.min(height - 4, depth))) element.scrollIntoView({ block: "nearest" });
}

// The files of a dropped folder, each with its `place` there. A folder's reader gives its entries in lots.
async function filesIn(entry) {
  if (entry.isFile) return [Object.assign(await new Promise((...done) => entry.file(...done)), { place: entry.fullPath.slice(1) })];
  const [reader, found] = [entry.createReader(), []];
  for (let lot; (lot = await new Promise((...done) => reader.readEntries(...done))).length; ) found.push(...lot);
  return (await Promise.all(found.map(filesIn))).flat();
}

// Returns the panel's means of asking the kernel. `root.ariaBusy` is "true" until every answer is in.
function connect(model, root) {
  const [awaited, problem] = [new Map(), root.lastChild];
  const ask = (action, args, buffers = []) =>
    new Promise((resolve) => {
      const id = Math.random();
      awaited.set(id, resolve);
      model.send({ action, args, id }, undefined, buffers);
    });
  model.on("msg:custom", ({ id, value, progress }, buffers) => {
    if (progress && open) tell(progress);
    awaited.get(id)?.([value, buffers]);
    awaited.delete(id);
  });
  let open = 0;
  // An action may leave its panel's tab, so the whole explorer says how it is getting on.
  const tell = (words) => {
    const { dataset } = root.closest(".hc-explorer") ?? root;
    words ? (dataset.progress = words) : delete dataset.progress;
  };
  function busy(by) {
    root.ariaBusy = `${(open += by) > 0}`;
    if (!open) tell("");
  }
  async function send(action, args, shows, buffers) {
    busy(1);
    const answer = await ask(action, args, buffers);
    busy(-1);
    const panel = shows && root.closest(".hc-explorer")?.querySelector(`.hc-panel-${shows}`);
    requestAnimationFrame(() => reveal(problem.textContent ? problem : panel));
    return answer;
  }
  // Returns why the file could not be sent, if it could not.
  async function sendFile(file, action, name) {
    if (file.size > LARGEST_FILE) return "it is over 300 MB";
    const bytes = await file.arrayBuffer().catch(() => null);
    if (!bytes) return "the browser could not open it";
    let start = 0;
    for (; start + PIECE < file.size; start += PIECE) await send("piece", [start], false, [bytes.slice(start, start + PIECE)]);
    await send(start ? "last_piece" : action, start ? [start, action, name] : [name], action === "upload" && "image", [bytes.slice(start)]);
  }
  async function addPhotos(files) {
    files = files.map((file) => [file, file.place || file.webkitRelativePath || file.name]).filter(([, name]) => !/(^|\/)\./.test(name));
    files.sort(([, a], [, b]) => a.localeCompare(b, undefined, { numeric: true }));
    if (!(await send("expect_photos", [files.length]))[0]) return;
    busy(1);
    for (const [done, [file, name]] of files.entries()) {
      tell(`Sending: ${done} of ${files.length}`);
      const reason = await sendFile(file, "add_photo", name);
      if (reason) await send("skip_photo", [name, reason]);
    }
    await send("classify_photos", []);
    busy(-1);
  }
  async function upload(files, action) {
    if (action === "add_photo") return addPhotos(files);
    for (const file of files) {
      const reason = await sendFile(file, action, file.name);
      if (reason) problem.textContent = `Cannot read ${file.name}: ${reason}.`;
      if (problem.textContent) break;
    }
  }
  async function dropped({ items, files }) {
    const entries = [...items].map((item) => item.webkitGetAsEntry?.()).filter(Boolean);
    const folders = entries.some((entry) => entry.isDirectory);
    const many = folders || files.length > 1 || root.matches(".hc-panel-new");
    if (many && !root.closest(".hc-explorer")) problem.textContent = "This panel shows one photo. The whole explorer takes many.";
    else upload(folders ? (await Promise.all(entries.map(filesIn))).flat() : [...files], many ? "add_photo" : "upload");
  }
  for (const type of ["dragover", "drop"]) {
    root.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "drop") dropped(event.dataTransfer);
    });
  }
  model.on("change:problem", () => (problem.textContent = model.get("problem")));
  problem.textContent = model.get("problem");
  ownKeys(root);
  return { ask, send, upload };
}
