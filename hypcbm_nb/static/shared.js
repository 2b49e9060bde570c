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

// Returns the panel's means of asking the kernel. `root.ariaBusy` is "true" until every answer is in.
function connect(model, root) {
  const [awaited, problem] = [new Map(), root.lastChild];
  const ask = (action, args, buffers = []) =>
    new Promise((resolve) => {
      const id = Math.random();
      awaited.set(id, resolve);
      model.send({ action, args, id }, undefined, buffers);
    });
  model.on("msg:custom", ({ id, value }, buffers) => {
    awaited.get(id)?.([value, buffers]);
    awaited.delete(id);
  });
  let open = 0;
  async function send(action, args, shows, buffers) {
    root.ariaBusy = `${++open > 0}`;
    const answer = await ask(action, args, buffers);
    root.ariaBusy = `${--open > 0}`;
    const panel = shows && root.closest(".hc-explorer")?.querySelector(`.hc-panel-${shows}`);
    requestAnimationFrame(() => reveal(problem.textContent ? problem : panel));
    return answer;
  }
  async function upload(files, action = "upload") {
    for (const file of files) {
      const bytes = file.size <= LARGEST_FILE && (await file.arrayBuffer().catch(() => null));
      let start = 0;
      for (; bytes && start + PIECE < file.size; start += PIECE) await send("piece", [start], false, [bytes.slice(start, start + PIECE)]);
      if (bytes) await send(start ? "last_piece" : action, start ? [start, action, file.name] : [file.name], action === "upload" && "image", [bytes.slice(start)]);
      else problem.textContent = file.size > LARGEST_FILE ? `${file.name} is over 300 MB. Scale it down.` : `Cannot read ${file.name}.`;
      if (problem.textContent) break;
    }
  }
  for (const type of ["dragover", "drop"]) {
    root.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "drop") upload([...event.dataTransfer.files].slice(0, 1));
    });
  }
  model.on("change:problem", () => (problem.textContent = model.get("problem")));
  problem.textContent = model.get("problem");
  ownKeys(root);
  return { ask, send, upload };
}
