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
    const focused = root.querySelector(".hc-reason:focus-within");
    const pointed = (latest === "hover" ? [hovered, focused] : [focused, hovered]).find((row) => row?.isConnected);
    const [photo, caption] = [root.querySelector(".hc-photo"), root.querySelector(".hc-caption")];
    if (photo) {
      lay(photo, (pointed ?? photo).dataset.heat);
      caption.textContent = pointed?.dataset.caption ?? caption.dataset.caption;
    }
    root.querySelectorAll(".hc-thumb").forEach((thumb) => lay(thumb, thumb.dataset.heat));
  }
  root.addEventListener("pointerover", ({ target }) => (([hovered, latest] = [target.closest(".hc-reason"), "hover"]), update()));
  root.addEventListener("pointerleave", () => ((hovered = null), update()));
  root.addEventListener("focusin", () => ((latest = "focus"), update()));
  root.addEventListener("focusout", () => setTimeout(update));
  return update;
}

// Fetches the maps before they are pointed at, one photo at a time, and only while the person is not waiting.
function fetchHeat(root, maps, ask, update) {
  let [timer, fetching] = [0, false];
  async function next() {
    const missing = [...new Set([...root.querySelectorAll("[data-heat]")].map((node) => node.dataset.heat))].filter((key) => !maps.has(key));
    if (fetching || !missing.length) return;
    if (document.querySelector('.hc[aria-busy="true"]')) return soon();
    const photo = JSON.parse(missing[0])[0];
    const keys = missing.filter((key) => JSON.parse(key)[0] === photo);
    fetching = true;
    const [pictures] = await ask("heat", [photo, keys.map((key) => JSON.parse(key)[1])]);
    fetching = false;
    if (maps.size > 600) maps.clear();
    keys.forEach((key, i) => maps.set(key, pictures?.[i] ?? ""));
    update();
    next();
  }
  const soon = () => (clearTimeout(timer), (timer = setTimeout(next, 60)));
  return soon;
}
