// The page of a model that is still being fitted. Each message makes the kernel look how far the fit is.
function render({ model, el }) {
  el.innerHTML = `<section class="hc hc-waiting"><h3>Fitting a model to your photos</h3><p role="status"></p><progress></progress>
    <p class="hc-hint">The first run also downloads the image encoders. The explorer opens here when the model is ready.</p></section>`;
  const draw = () => {
    const [text, bar] = [model.get("text") || "Opening the explorer", el.querySelector("progress")];
    const [, done, total] = text.replaceAll(",", "").match(/: (\d+) of (\d+)$/) ?? [];
    // A step that is complete has been followed by one that does not count.
    const counting = Number(done) < Number(total);
    el.querySelector("p").textContent = total && !counting ? `${text}. Working on…` : text;
    counting ? Object.assign(bar, { max: total, value: done }) : bar.removeAttribute("value");
  };
  model.on("change:text", draw);
  draw();
  const timer = setInterval(() => model.send({}), 1000);
  return () => clearInterval(timer);
}

export default { render };
