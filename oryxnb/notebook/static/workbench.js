// The workbench's frame. The kernel holds the state and draws each region; this sends it what the user does.
// Follows graph.js.

const FRAME = `
<div class="ob-toolbar" role="toolbar" aria-label="Workflow">
  <button class="ob-primary" data-do="run" aria-label="Run">Run</button>
  <button data-do="only" hidden>Only this</button>
  <button data-do="cancel" hidden>Cancel</button>
  <button data-do="reset" title="Compute the selected task, and what depends on it, afresh">Reset branch</button>
  <button data-do="undo" title="Take the last reset back">Undo reset</button>
  <label class="ob-workers" title="How many tasks may run at once, each in a process of its own">
    Workers <input type="number" min="1" max="256" value="1"></label>
  <div class="ob-search">
    <input type="search" placeholder="Find by name" aria-label="Find by name" spellcheck="false">
    <div class="ob-menu ob-found" hidden></div>
  </div>
  <details class="ob-export"><summary>Export</summary><div class="ob-menu">
    <button data-send='{"do": "export", "suffix": ".svg"}'>SVG</button>
    <button data-send='{"do": "export", "suffix": ".dot"}'>DOT</button>
    <button data-send='{"do": "export", "suffix": ".mmd"}'>Mermaid</button>
    <button data-send='{"do": "export", "suffix": ".html"}'>HTML report</button>
  </div></details>
</div>
<div class="ob-notice" role="alert"></div>
<div class="ob-gone" role="alert"></div>
<div class="ob-edited">A cell has been edited and not run. Run it in the notebook to see what it changes.</div>
<div class="ob-view">
  <div class="ob-canvas" tabindex="0" role="application"
       aria-label="Task graph. Arrow keys select a task, and Enter opens a fold."><div class="ob-stage"></div></div>
</div>
<div class="ob-footer">
  <div class="ob-legend"></div>
  <div class="ob-progress" role="status"><span></span><progress hidden></progress></div>
  <div class="ob-zoom">
    <button data-do="zoomOut" aria-label="Zoom out" title="Zoom out (−)">−</button>
    <button data-do="zoomIn" aria-label="Zoom in" title="Zoom in (+, or Ctrl and the wheel)">+</button>
    <button data-do="fit" title="Show the whole graph (0)">Fit</button>
  </div>
</div>
<div class="ob-inspector"></div>
<style></style>`;

const LONGEST_CLICK = 1000; // ms: after that it is a drag
const SHORTCUTS = { "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit", f: "fit", r: "run", "/": "find" };

// Replaces a region's HTML, and keeps the keyboard's place in it.
function fill(region, html) {
  const focused = region.contains(document.activeElement) && document.activeElement.dataset.send;
  const scrolled = region.querySelector(".ob-table")?.scrollLeft ?? 0;
  const log = region.querySelector(".ob-growing"); // it follows its end, unless that was scrolled away from
  const line = log && log.scrollTop + log.clientHeight < log.scrollHeight - 4 ? log.scrollTop : null;
  region.innerHTML = html;
  const grown = region.querySelector(".ob-growing");
  grown?.scrollTo(0, line ?? grown.scrollHeight);
  region.querySelector(".ob-table")?.scrollTo(scrolled, 0);
  const buttons = [...region.querySelectorAll("[data-send]")];
  buttons.find((button) => button.dataset.send === focused)?.focus({ preventScroll: true });
}

// A click is lost if what it began on is replaced, or moves, before it ends. So drawing waits for it.
// Gives a function that takes the drawings.
function betweenClicks(root) {
  let waiting = null;
  root.addEventListener("pointerdown", () => {
    if (waiting) return;
    waiting = new Set();
    const ended = new AbortController();
    const end = () => {
      if (ended.signal.aborted) return;
      ended.abort();
      const drawings = waiting;
      waiting = null;
      for (const draw of drawings) draw();
    };
    window.addEventListener("click", () => setTimeout(end), { capture: true, signal: ended.signal });
    setTimeout(end, LONGEST_CLICK);
  });
  return (draw) => (waiting ? waiting.add(draw) : draw());
}

function download({ name, text }) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The way that Jupyter follows a Markdown link to a cell, which it may not have drawn yet.
function linkToCell(link, { rendermime, context } = {}) {
  if (!link || !context || !rendermime?.linkHandler) return;
  rendermime.linkHandler.handleLink(link, context.path, `#cell-id=${link.dataset.cell}`);
  link.hidden = false;
}

// A widget's messages wait for the running cell to end. Those on the control channel don't.
function cancelAtOnce(kernel, bench) {
  const header = {
    msg_type: "oryxnb_cancel",
    msg_id: Math.random().toString(36).slice(2),
    session: kernel.clientId,
    username: kernel.username,
    date: new Date().toISOString(),
    version: "5.3",
  };
  kernel.sendControlMessage({ channel: "control", header, parent_header: {}, metadata: {}, content: { bench } });
}

// Until a view opens, the picture stands for one, so that it is kept current after the page is reloaded.
function initialize({ model }) {
  if (keepPicture(model)) model.send({ do: "opened", view: "picture" });
}

function render({ model, el }) {
  el.classList.add("oryx-bench", "oryx");
  el.innerHTML = FRAME;
  const $ = (selector) => el.querySelector(selector);
  $("style").textContent = hidingPicture(model);
  const releaseKeys = keepKeys(() => el.closest(".oryx-frame")); // which holds the parameters too

  const view = Math.random().toString(36).slice(2);
  const kernel = model.widget_manager?.kernel; // in JupyterLab and Notebook
  let unanswered = 0;
  const send = (message) => {
    if (el.classList.contains("ob-dead")) return;
    el.ariaBusy = ++unanswered > 0;
    model.send({ ...message, view });
  };
  const [search, workers, menu] = [$(".ob-search input"), $(".ob-workers input"), $(".ob-found")];
  const graph = new GraphView($(".ob-canvas"), (key, open) => send({ do: "select", key, open }));
  const find = (text) => send({ do: "search", text: (search.value = text) });

  const run = (only) => send({ do: "run", workers: Math.max(1, Math.floor(workers.valueAsNumber) || 1), only });

  const actions = {
    run: () => run(false),
    only: () => run(true),
    cancel() {
      const { can } = model.get("activity");
      if (kernel && can.includes("control")) cancelAtOnce(kernel, model.get("still"));
      else send({ do: "cancel" });
    },
    reset: () => send({ do: "preview_reset" }),
    undo: () => send({ do: "preview_undo" }),
    zoomIn: () => graph.viewport.zoom(1.25),
    zoomOut: () => graph.viewport.zoom(0.8),
    fit: () => graph.viewport.fit(),
    find: () => search.focus(),
  };

  el.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!target.closest(".ob-export summary")) $(".ob-export").open = false;
    if (search.value && !target.closest(".ob-search input, [data-find], .ob-zoom")) find("");
    if (button?.dataset.do) actions[button.dataset.do]();
    if (button?.dataset.send) send(JSON.parse(button.dataset.send));
    if (button?.dataset.find) find(search.value === button.dataset.find ? "" : button.dataset.find);
  });
  $(".ob-canvas").addEventListener("keydown", (event) => {
    if (!SHORTCUTS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[SHORTCUTS[event.key]]();
  });
  search.addEventListener("input", () => find(search.value));
  $(".ob-search").addEventListener("keydown", (event) => {
    const stops = [search, ...menu.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Escape") find("");
    else if (event.key === "Enter") {
      const chosen = event.target.dataset.send;
      send(chosen ? JSON.parse(chosen) : { do: "pick_found" });
      find("");
    } else return;
    if (!step) graph.canvas.focus({ preventScroll: true });
    event.preventDefault();
  });

  const highlight = () => graph.highlight(model.get("highlight"), model.get("found").boxes);
  const regions = {
    scene(scene) {
      graph.draw(scene);
      fill($(".ob-legend"), scene.legend ?? "");
      $(".ob-view").hidden = !scene.svg;
      highlight();
    },
    highlight,
    sought: () => graph.showSelected(),
    found({ html = "" }) {
      fill(menu, html);
      menu.hidden = !html;
      highlight();
    },
    activity({ text = "", share = null, can = [], count = "", runs = "", only = "" }) {
      for (const name of ["run", "reset", "undo"]) $(`[data-do=${name}]`).disabled = !can.includes(name);
      $("[data-do=cancel]").hidden = !can.includes("cancel");
      Object.assign($("[data-do=run]"), { textContent: `Run ${count}`.trim(), title: runs });
      Object.assign($("[data-do=only]"), { hidden: !only, title: only });
      $(".ob-progress span").textContent = text;
      Object.assign($("progress"), { hidden: share === null, value: share ?? 0 });
    },
    notice: (html) => fill($(".ob-notice"), html),
    panel(html) {
      fill($(".ob-inspector"), html);
      linkToCell($("[data-cell]"), model.widget_manager);
    },
    workers: (count) => (workers.value = count),
  };
  const soon = betweenClicks(el);
  for (const [name, show] of Object.entries(regions)) {
    const draw = () => el.classList.contains("ob-dead") || show(model.get(name));
    // At once for the toolbar, since Run may be pressed as the value that it waited for is entered.
    model.on(`change:${name}`, name === "activity" ? draw : () => soon(draw));
    draw();
  }
  model.on("msg:custom", (answer) => {
    if (answer.view !== view) return;
    el.ariaBusy = --unanswered > 0;
    if (answer.file) download(answer.file);
  });

  const stopWatching = whenKernelEnds(model, (text) => {
    el.classList.add("ob-dead");
    $(".ob-gone").textContent = `${text} Run the cells up to this one again: stored results are kept.`;
    regions.activity({});
    regions.notice("");
    regions.panel("");
    for (const box of el.querySelectorAll(".ob-box[data-status=running]")) box.dataset.status = "stopped";
    const words = document.createTreeWalker(el, NodeFilter.SHOW_TEXT);
    while (words.nextNode()) {
      const node = words.currentNode;
      if (node.parentElement.closest(".ob-legend, .ob-lines > :last-child")) {
        node.data = node.data.replace("running", "stopped");
      }
    }
  });

  send({ do: "opened" });
  const leave = () => send({ do: "closed" });
  window.addEventListener("pagehide", leave);
  return () => {
    window.removeEventListener("pagehide", leave);
    graph.viewport.observer.disconnect();
    stopWatching();
    releaseKeys();
    leave();
  };
}

export default { initialize, render };
