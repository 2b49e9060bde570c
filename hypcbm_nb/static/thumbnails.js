// Fills the pictures that a page names with `data-thumb`, a few at a time, and only while the person is not waiting.
function fetchThumbnails(root, ask) {
  const known = new Map();
  let fetching = false;
  function fill() {
    const missing = new Set();
    for (const image of root.querySelectorAll("[data-thumb]")) {
      const uri = known.get(image.dataset.thumb);
      if (uri === undefined) missing.add(image.dataset.thumb);
      if (!uri) image.removeAttribute("src");
      else if (image.getAttribute("src") !== uri) image.src = uri;
    }
    return [...missing];
  }
  return async function update() {
    let missing = fill();
    if (fetching) return;
    fetching = true;
    for (; missing.length; missing = fill()) {
      if (document.querySelector('.hc[aria-busy="true"]')) {
        await new Promise((later) => setTimeout(later, 30));
        continue;
      }
      const keys = missing.slice(0, 4);
      const [uris] = await ask("thumbnails", [JSON.parse(keys[0])[0], keys.map((key) => JSON.parse(key)[1])]);
      keys.forEach((key, i) => known.set(key, uris[i]));
      for (const key of [...known.keys()].slice(0, -1500)) known.delete(key);
    }
    fetching = false;
  };
}
