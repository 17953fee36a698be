// The kernel sends the whole view as HTML. Selection is kept here, so it works while a cell is running.
// Follows shared.js.

/** Make `shown` like `wanted` in place: replacing it would lose focus, scrolling and half-made clicks. */
function patch(shown, wanted) {
  [...wanted.childNodes].forEach((next, index) => {
    const node = shown.childNodes[index];
    if (!node) shown.append(next.cloneNode(true));
    else if (node.nodeName !== next.nodeName) node.replaceWith(next.cloneNode(true));
    else if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    } else {
      for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
      for (const { name, value } of next.attributes) {
        if (node.getAttribute(name) !== value) node.setAttribute(name, value);
      }
      patch(node, next);
    }
  });
  while (shown.childNodes.length > wanted.childNodes.length) shown.lastChild.remove();
}

function render({ model, el }) {
  let selected = null;
  let ended = ""; // what became of the kernel

  function draw() {
    const template = document.createElement("template");
    template.innerHTML = `<style>${hidingPicture(model)}</style>${model.get("html")}`;
    if (ended) {
      const head = template.content.querySelector(".of-head");
      head.textContent = `${ended} ${head.textContent.replace(/^Running/, "Stopped")}`;
      const view = template.content.querySelector("[data-state=running]");
      if (view) view.dataset.state = "partial";
    }
    for (const node of template.content.querySelectorAll("[data-operator]")) {
      const chosen = node.dataset.operator === selected;
      node.toggleAttribute("data-selected", chosen);
      node.querySelector("button")?.setAttribute("aria-pressed", chosen);
      node.querySelector("button")?.setAttribute("data-lm-suppress-shortcuts", "true"); // or "m" makes Markdown
    }
    for (const node of template.content.querySelectorAll("[data-samples]")) {
      node.hidden = node.dataset.samples !== selected;
    }
    patch(el, template.content);
  }

  el.classList.add("oryx-flow-widget");
  el.addEventListener("click", (event) => {
    const name = event.target.closest("[data-operator]")?.dataset.operator;
    if (name === undefined) return;
    selected = name === selected ? null : name;
    draw();
  });
  model.on("change:html", draw);
  draw();
  const stopWatching = whenKernelEnds(model, (text) => {
    ended = text;
    draw();
  });
  return () => {
    model.off("change:html", draw);
    stopWatching();
  };
}

export default { initialize: ({ model }) => void keepPicture(model), render };
