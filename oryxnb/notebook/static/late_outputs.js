// Puts new outputs under a cell, unless it has been run or cleared since. Needs JupyterLab or Notebook.
function write(model) {
  const [id, number, outputs] = JSON.parse(model.get("cell") || "[]");
  for (const cell of model.widget_manager?.context?.model?.cells ?? []) {
    if (cell.id !== id || cell.executionCount !== number) continue;
    cell.outputs.clear();
    for (const output of outputs) cell.outputs.add(output);
  }
}

export default {
  initialize({ model }) {
    model.on("change:cell", () => write(model));
    write(model);
  },
};
