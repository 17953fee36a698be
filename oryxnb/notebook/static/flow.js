// The kernel sends the whole view as HTML. Selection is kept here, so it works while a cell is running.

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

  function draw() {
    const template = document.createElement("template");
    // The picture that is saved with the notebook stays hidden for as long as this widget lives.
    const still = `.${model.get("still")}`;
    const hiding = `<style>.jp-OutputArea-child:has(${still}), ${still} { display: none }</style>`;
    template.innerHTML = hiding + model.get("html");
    for (const node of template.content.querySelectorAll("[data-operator]")) {
      const chosen = node.dataset.operator === selected;
      node.toggleAttribute("data-selected", chosen);
      node.querySelector("button")?.setAttribute("aria-pressed", chosen);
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
  return () => model.off("change:html", draw);
}

export default { render };
