// Lays heat maps over the photo and the thumbnails. `maps` goes from a `data-heat` to a picture, or to "" for none.

// Returns the function that brings the layers up to date.
function showHeat(root, maps) {
  let [hovered, latest] = [null, "hover"];
  const lay = (holder, key) => {
    const layer = holder.querySelector(".hc-heat");
    const wanted = maps.get(key) ? key : "";
    if (layer.shows !== wanted) layer.style.backgroundImage = wanted && `url(${maps.get(key)})`;
    layer.shows = wanted;
  };
  function update() {
    const focused = root.querySelector(":is(.hc-reason, .hc-seen):focus-within");
    const pointed = (latest === "hover" ? [hovered, focused] : [focused, hovered]).find((row) => row?.isConnected);
    const [photo, caption] = [root.querySelector(".hc-photo"), root.querySelector(".hc-caption")];
    if (photo) {
      lay(photo, (pointed ?? photo).dataset.heat);
      caption.textContent = pointed?.dataset.caption ?? caption.dataset.caption;
    }
    root.querySelectorAll(".hc-thumb").forEach((thumb) => lay(thumb, thumb.dataset.heat));
  }
  root.addEventListener("pointerover", ({ target }) => (([hovered, latest] = [target.closest(".hc-reason, .hc-seen"), "hover"]), update()));
  root.addEventListener("pointerleave", () => ((hovered = null), update()));
  root.addEventListener("focusin", () => ((latest = "focus"), update()));
  root.addEventListener("focusout", () => setTimeout(update));
  return update;
}

// Fetches the maps before they are pointed at, one photo at a time, and only while the person is not waiting.
// Then it has the kernel read the photos that are likely to come next.
function fetchHeat(root, maps, ask, update) {
  let [timer, fetching, ahead] = [0, false, ""];
  const missing = () => [...new Set([...root.querySelectorAll("[data-heat]")].map((node) => node.dataset.heat))].filter((key) => !maps.has(key));
  async function next() {
    if (fetching) return;
    if (document.querySelector('.hc[aria-busy="true"]')) return soon(30);
    if (!missing().length) {
      const coming = root.querySelector("[data-ahead]")?.dataset.ahead ?? ahead;
      if (coming !== ahead) JSON.parse((ahead = coming)).forEach((photo) => ask("prepare", [photo]));
      return;
    }
    const photo = JSON.parse(missing()[0])[0];
    fetching = true;
    await ask("prepare", [photo]);
    // The panel may have gone on to other photos meanwhile.
    const keys = missing().filter((key) => JSON.parse(key)[0] === photo);
    const [pictures] = keys.length ? await ask("heat", [photo, keys.map((key) => JSON.parse(key)[1])]) : [];
    if (maps.size > 600) maps.clear();
    keys.forEach((key, i) => maps.set(key, pictures?.[i] ?? ""));
    update();
    fetching = false;
    next();
  }
  const soon = (delay = 0) => (clearTimeout(timer), (timer = setTimeout(next, delay)));
  return soon;
}
