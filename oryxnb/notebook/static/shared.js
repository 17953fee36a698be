// What the widgets share: their saved picture, their keys, and their kernel's end.
// Only JupyterLab and Notebook give a widget its notebook and its kernel.

// Writes the widget's picture into the notebook's own model. Says whether its output is still there.
function writePicture(model) {
  const picture = model.get("picture");
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let at = 0; at < (outputs?.length ?? 0); at++) {
      const output = outputs.get(at);
      const html = [output.data["text/html"] ?? ""].flat().join("");
      if (!html.includes(model.get("still"))) continue;
      if (html !== picture["text/html"]) output.setData({ data: picture });
      return true;
    }
  }
  return false;
}

// Also for a widget that is out of sight, and so has no view.
function keepPicture(model) {
  model.on("change:picture", () => writePicture(model));
  return writePicture(model);
}

function hidingPicture(model) {
  const still = `.${model.get("still")}`;
  return `.jp-OutputArea-child:has(${still}), ${still} { display: none }`;
}

// The notebook's shortcuts match whatever has the focus, unless that very element opts out.
function keepKeys(root) {
  const keep = ({ target }) => root()?.contains(target) && target.setAttribute("data-lm-suppress-shortcuts", "true");
  document.addEventListener("focusin", keep, true);
  return () => document.removeEventListener("focusin", keep, true);
}

// Nothing tells a widget that its kernel has gone. Gives a function that stops the watch.
function whenKernelEnds(model, hear) {
  const kernel = model.widget_manager?.kernel;
  const gone = () => hear("The kernel has shut down.");
  const changed = (_, status) => {
    if (status === "dead") gone();
    else if (/restarting/.test(status)) hear("The kernel has restarted.");
  };
  kernel?.statusChanged.connect(changed);
  kernel?.disposed.connect(gone);
  return () => {
    kernel?.statusChanged.disconnect(changed);
    kernel?.disposed.disconnect(gone);
  };
}
