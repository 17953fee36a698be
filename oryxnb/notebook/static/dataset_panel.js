// Follows shared.js and dataset_preview.js.

const PIECE_BYTES = 2 << 20;
const GONE = "The kernel has stopped or restarted. Run this cell again to use these buttons.";
const FRAME = `<style></style>
<fieldset>
  <div class="oi-drop">
    <input type="file" hidden><button class="oi-pick">Upload a table</button>
    <progress></progress><button class="oi-cancel">Cancel</button><span class="oi-muted" role="status"></span>
  </div>
  <p class="oi-problem" role="alert"></p>
  <section class="oi-preview" aria-label="Preview">
    <header><b></b><span class="oi-size oi-muted"></span><mark></mark></header>
    <div class="oi-controls"></div>
    <ul class="oi-notes"></ul>
    <div class="oi-rows" tabindex="0"></div>
    <details><summary>The file's first lines</summary><ol></ol></details>
  </section>
  <div class="oi-actions"></div>
</fieldset>
<div class="oi-code"><div class="oi-muted"></div><div><pre></pre><button>Copy</button></div></div>
<div class="oi-result"></div>`;

function render({ model, el }) {
  el.classList.add("oryx-import", "tex2jax_ignore", "mathjax_ignore");
  const releaseKeys = keepKeys(() => el);
  el.innerHTML = FRAME;
  const $ = (selector) => el.querySelector(selector);
  const mark = model.get("stand_in");
  $("style").textContent = `.jp-OutputArea-child:has(.${mark}), .${mark} { display: none }`;

  const waiting = new Map();
  let sent = null; // the share of an upload that has arrived
  let trouble = "";
  let gone = false;

  // Resolves to whether the kernel wants the rest of the file.
  function ask(request, buffers) {
    if (gone) return Promise.resolve(false);
    const id = Math.random().toString(36);
    return new Promise((resolve) => {
      waiting.set(id, resolve);
      model.send({ ...request, id }, undefined, buffers);
      drawState();
    });
  }
  // If the kernel refuses a value, its control goes back to the one in force.
  const choose = (options) => ask({ do: "choose", options }).then(() => model.get("problem") && drawPreview());

  async function upload(file) {
    [sent, trouble] = [0, ""];
    try {
      let go = await ask({ do: "begin" });
      for (let start = 0; go && start < file.size; start += PIECE_BYTES) {
        go = await ask({ do: "piece" }, [await file.slice(start, start + PIECE_BYTES).arrayBuffer()]);
        sent = (start + PIECE_BYTES) / file.size;
      }
      if (go) await ask({ do: "end", filename: file.name, size: file.size });
    } catch (error) {
      trouble = `Can't read ${file.name}: ${error.message}`;
      await ask({ do: "cancel" });
    }
    sent = null;
    drawState();
  }

  function drawState() {
    const preview = model.get("preview");
    const working = gone ? "" : model.get("working");
    const busy = sent !== null || working === "importing";
    const unanswered = waiting.size > 0;
    el.ariaBusy = busy || unanswered || working !== "";
    $("fieldset").disabled = gone;
    $(".oi-drop").hidden = !model.get("takes_uploads") && !busy;
    $(".oi-pick").hidden = !model.get("takes_uploads");
    $(".oi-pick").disabled = busy;
    $(".oi-cancel").hidden = !busy;
    $("progress").hidden = !sent;
    $("progress").value = sent ?? 0;
    $("[role=status]").textContent =
      sent === 0 ? "Waiting for the kernel…"
      : sent ? "Uploading…"
      : busy ? "Importing…"
      : model.get("hint") || "or drop a CSV, Excel, JSON or Parquet file here";
    $(".oi-problem").textContent = gone ? GONE : trouble || model.get("problem");
    $(".oi-preview").hidden = !preview.controls || busy;
    $(".oi-actions").hidden = busy;
    $("mark").textContent =
      working === "reading" ? "reading…"
      : unanswered ? "waiting for the kernel…"
      : preview.imported ? "imported"
      : "not imported yet";
    $("mark").className = preview.imported && !working && !unanswered ? "oi-good" : "";
    const isOutdated = unanswered || (working !== "" && preview.rows !== null); // the first rows are enough to go on
    for (const button of el.querySelectorAll(".oi-actions button")) button.disabled = isOutdated;
  }

  function drawPreview() {
    const preview = model.get("preview");
    if (!preview.controls) return;
    const focused = el.contains(document.activeElement) && document.activeElement.dataset.option;
    $("header b").textContent = model.get("title");
    $(".oi-size").textContent = sizeOf(preview);
    $(".oi-controls").replaceChildren(...preview.controls.map((control) => drawControl(control, choose)));
    $(".oi-notes").replaceChildren(...preview.notes.map((note) => drawNote(note, preview.failed, choose)));
    $(".oi-rows").replaceChildren(...(preview.columns.length ? [drawRows(preview)] : []));
    $("details").hidden = !preview.has_lines;
    if (preview.failed && !preview.columns.length) $("details").open = true;
    if (focused) $(`[data-option="${focused}"]`)?.focus();
  }

  const parts = {
    preview: drawPreview,
    lines: () => $("ol").replaceChildren(...(model.get("lines") ?? []).map((line) => element("li", {}, line))),
    question: drawActions,
    actions: drawActions,
    code() {
      const { lead, code } = model.get("code");
      $(".oi-code").hidden = !code;
      $(".oi-code .oi-muted").textContent = lead;
      $("pre").textContent = code;
      $(".oi-code button").textContent = "Copy";
    },
    result: () => ($(".oi-result").innerHTML = model.get("result")), // which the kernel has escaped
  };

  function drawActions() {
    const buttons = model.get("actions").map(([label, request], at) =>
      element("button", { className: request.do === "import" && !at ? "oi-main" : "", onclick: () => ask(request) }, label),
    );
    const question = model.get("question");
    $(".oi-actions").replaceChildren(...(question ? [element("p", { role: "alert" }, question)] : []), ...buttons);
  }

  $(".oi-pick").onclick = () => $("[type=file]").click();
  $(".oi-cancel").onclick = () => ask({ do: "cancel" });
  $("details").ontoggle = () => $("details").open && ask({ do: "lines" });
  $("[type=file]").onchange = () => {
    const [file] = $("[type=file]").files;
    $("[type=file]").value = ""; // or choosing the same file again would do nothing
    if (file) upload(file);
  };
  $(".oi-code button").onclick = async ({ target }) => {
    getSelection().selectAllChildren($("pre")); // all that a page served over plain HTTP may do
    await navigator.clipboard?.writeText($("pre").textContent);
    if (navigator.clipboard) target.textContent = "Copied";
  };
  el.ondragover = (event) => model.get("takes_uploads") && event.preventDefault();
  el.ondrop = (event) => {
    event.preventDefault();
    event.stopPropagation();
    const [file, another] = event.dataTransfer.files;
    if (!file || !model.get("takes_uploads") || $(".oi-pick").matches(":disabled")) return;
    if (!another) return upload(file);
    trouble = "Drop one file at a time. To make one table of several, import their folder.";
    drawState();
  };

  model.on("msg:custom", ({ id, go }) => {
    waiting.get(id)?.(go);
    waiting.delete(id);
    drawState();
  });
  for (const [trait, draw] of Object.entries(parts)) {
    model.on(`change:${trait}`, () => (draw(), drawState()));
    draw();
  }
  for (const trait of ["takes_uploads", "working", "problem", "hint"]) model.on(`change:${trait}`, drawState);
  drawState();

  function giveUp() {
    gone = true;
    for (const resolve of waiting.values()) resolve(false);
    waiting.clear();
    drawState();
  }
  const manager = model.widget_manager;
  const stopWatching = whenKernelEnds(model, giveUp);
  // A widget whose state was saved with the notebook is drawn even without its kernel.
  manager?.get_model(model.get("own_id")).then(({ comm_live }) => comm_live === false && giveUp());
  return () => {
    stopWatching();
    releaseKeys();
  };
}

export default { render };
