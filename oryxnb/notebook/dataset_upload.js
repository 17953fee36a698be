const PIECE_BYTES = 2 << 20;

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function render({ model, el }) {
  const input = element("input", { type: "file", hidden: true });
  const pick = element("button", { textContent: "Upload a table", onclick: () => input.click() });
  const cancel = element("button", { textContent: "Cancel" });
  const bar = element("progress", { hidden: true });
  const message = element("span", { role: "status" });
  const choices = element("span");
  el.classList.add("oryx-upload");
  el.append(input, pick, bar, cancel, choices, message);

  const waiting = new Map();
  let last = null; // the file, and the options chosen for it so far
  let sending = false;

  // Resolves to whether the kernel wants the rest of the file.
  function ask(request, buffers) {
    const id = Math.random().toString(36);
    return new Promise((resolve) => {
      waiting.set(id, resolve);
      model.send({ ...request, id }, undefined, buffers);
    });
  }

  async function upload(file, options) {
    last = { file, options };
    sending = true;
    bar.value = 0;
    draw();
    message.textContent = "Waiting for the kernel…";
    let problem = "";
    try {
      let go = await ask({ do: "begin" });
      draw();
      for (let sent = 0; go && sent < file.size; sent += PIECE_BYTES) {
        go = await ask({ do: "piece" }, [await file.slice(sent, sent + PIECE_BYTES).arrayBuffer()]);
        bar.value = (sent + PIECE_BYTES) / file.size;
      }
      if (go) await ask({ do: "end", filename: file.name, size: file.size, options });
    } catch (error) {
      await ask({ do: "cancel" });
      problem = `Can't read ${file.name}: ${error.message}`;
    }
    sending = false;
    draw();
    if (problem) message.textContent = problem;
  }

  function draw() {
    const busy = sending || model.get("busy");
    pick.disabled = busy;
    cancel.hidden = !busy;
    bar.hidden = !sending;
    message.textContent = model.get("message") || (busy || last ? "" : "or drop a CSV, Excel, JSON or Parquet file here");
    const offered = last && !busy ? Object.entries(model.get("choices")) : [];
    choices.replaceChildren(
      ...offered.map(([label, options]) =>
        element("button", { textContent: label, onclick: () => upload(last.file, { ...last.options, ...options }) }),
      ),
    );
  }

  cancel.onclick = () => ask({ do: "cancel" });
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // or choosing the same file again would do nothing
    if (file) upload(file, {});
  };
  el.ondragover = (event) => event.preventDefault();
  el.ondrop = (event) => {
    event.preventDefault();
    event.stopPropagation();
    const [file] = event.dataTransfer.files;
    if (file && !pick.disabled) upload(file, {});
  };
  model.on("msg:custom", ({ id, go }) => {
    waiting.get(id)?.(go);
    waiting.delete(id);
  });
  for (const trait of ["busy", "message", "choices"]) model.on(`change:${trait}`, draw);
  draw();
}

export default { render };
