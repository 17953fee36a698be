// The picture: patched in place, highlighted, and walked with the keyboard. Follows viewport.js.

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class GraphView {
  keys = [];
  markup = [];
  edges = "";
  cursor = -1;

  // `choose(key, open)` hears of a box that was clicked or walked to; the key is null for none.
  constructor(canvas, choose) {
    Object.assign(this, { canvas, choose });
    this.stage = canvas.querySelector(".ob-stage");
    this.viewport = new Viewport(canvas, this.stage);
    canvas.addEventListener("click", (event) => {
      canvas.focus({ preventScroll: true });
      if (!this.viewport.dragged) this.pick(this.boxes.indexOf(event.target.closest(".ob-box")), true);
    });
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get boxes() {
    return [...this.stage.querySelectorAll(".ob-box")];
  }

  draw({ svg = "", keys = [] }) {
    const template = document.createElement("template");
    template.innerHTML = svg;
    const picture = template.content.firstElementChild;
    const boxes = [...template.content.querySelectorAll(".ob-box")];
    const markup = boxes.map((box) => box.outerHTML);
    const edges = template.content.querySelector(".ob-edges")?.innerHTML + picture?.getAttribute("viewBox");
    if (picture && edges === this.edges && keys.join("\n") === this.keys.join("\n")) {
      this.stage.firstElementChild.ariaLabel = picture.ariaLabel;
      this.boxes.forEach((box, at) => markup[at] === this.markup[at] || this.patch(box, boxes[at]));
    } else {
      this.stage.replaceChildren(template.content);
      const length = (name) => Number(picture?.getAttribute(name) ?? 1);
      this.viewport.resize({ width: length("width"), height: length("height") });
    }
    Object.assign(this, { keys, markup, edges });
  }

  // The element itself stays, or a click that began on it would be lost.
  patch(box, fresh) {
    for (const { name, value } of fresh.attributes) if (name !== "class") box.setAttribute(name, value);
    box.replaceChildren(...fresh.childNodes);
  }

  highlight({ selected = [], upstream = [], downstream = [] }, matches) {
    const [chosen, needed, needing, found] = [selected, upstream, downstream, matches].map((x) => new Set(x));
    const related = (at) => chosen.has(at) || needed.has(at) || needing.has(at);
    this.boxes.forEach((box, at) => {
      box.classList.toggle("ob-selected", chosen.has(at));
      box.classList.toggle("ob-upstream", needed.has(at) && !chosen.has(at));
      box.classList.toggle("ob-downstream", needing.has(at) && !chosen.has(at));
      box.classList.toggle("ob-dim", matches ? !found.has(at) : chosen.size > 0 && !related(at));
    });
    for (const edge of this.stage.querySelectorAll("[data-from]")) {
      const ends = [Number(edge.dataset.from), Number(edge.dataset.to)];
      const lit = [needed, needing].some((side) => ends.every((at) => side.has(at) || chosen.has(at)));
      edge.classList.toggle("ob-lit", lit);
      edge.classList.toggle("ob-dim", chosen.size > 0 && !lit);
    }
    this.stage.classList.toggle("ob-several", chosen.size > 1);
    this.cursor = selected[0] ?? -1;
  }

  showSelected() {
    if (this.cursor >= 0) this.viewport.show(this.boxes[this.cursor]);
  }

  pick(at, open) {
    this.cursor = at;
    this.boxes.forEach((box, other) => box.classList.toggle("ob-selected", other === at));
    this.choose(this.keys[at] ?? null, open);
  }

  walk([right, down]) {
    const centres = this.boxes.map((box) => {
      const { x, y, width, height } = box.getBoundingClientRect();
      return [x + width / 2, y + height / 2];
    });
    if (this.cursor < 0) return this.pick(0, false);
    const [fromX, fromY] = centres[this.cursor];
    const costs = centres.map(([x, y]) => {
      const ahead = (x - fromX) * right + (y - fromY) * down;
      const aside = Math.abs((x - fromX) * down + (y - fromY) * right);
      return ahead > 20 * this.viewport.scale ? ahead + 3 * aside : Infinity;
    });
    const least = Math.min(...costs);
    if (least < Infinity) this.pick(costs.indexOf(least), false);
    this.showSelected();
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const direction = DIRECTIONS[event.key];
    if (direction && event.shiftKey) this.viewport.pan(-60 * direction[0], -60 * direction[1]);
    else if (direction) this.walk(direction);
    else if (event.key === "Enter" || event.key === " ") this.pick(Math.max(0, this.cursor), true);
    else if (event.key === "Escape") this.pick(-1, false);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
