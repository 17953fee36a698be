// Pans and zooms the picture inside its canvas.

const LEAST_READABLE = 0.7;
const COMFORTABLE = 0.9;
const USUAL_HEIGHT = 460;
const TALLEST = 1400; // only if the whole graph then shows
const LARGEST = 2.5;
const DRAG_THRESHOLD = 4;

class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  size = { width: 1, height: 1 };
  moved = false; // by the user: from then on, resizing leaves the view alone

  constructor(canvas, stage) {
    Object.assign(this, { canvas, stage });
    canvas.addEventListener("pointerdown", (event) => this.drag(event));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.observer = new ResizeObserver(() => this.moved || this.home());
    this.observer.observe(canvas);
  }

  // Takes a new picture's size, and gives the canvas a height to suit it.
  resize(size) {
    this.size = size;
    const readable = Math.ceil(size.height * LEAST_READABLE) + 2;
    const most = readable <= TALLEST ? Math.max(readable, USUAL_HEIGHT) : USUAL_HEIGHT;
    this.canvas.style.setProperty("--ob-height", `${Math.min(Math.max(size.height + 48, 170), most)}px`);
    if (!this.moved) this.home();
  }

  // The whole graph if it can be read at that size, else all of its rows, else its beginning.
  home() {
    this.fit();
    if (this.scale >= LEAST_READABLE) return;
    const everyRow = this.canvas.clientHeight / this.size.height;
    this.fit(everyRow < LEAST_READABLE ? COMFORTABLE : Math.min(everyRow, COMFORTABLE));
  }

  fit(least = 0) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const scale = Math.max(least, Math.min(1, width / this.size.width, height / this.size.height));
    const centred = (room, length) => Math.max(0, (room - length * scale) / 2);
    this.place(centred(width, this.size.width), centred(height, this.size.height), scale);
  }

  place(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.stage.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  pan(right, down) {
    this.moved = true;
    this.place(this.x + right, this.y + down);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const scale = Math.min(LARGEST, Math.max(Math.min(0.1, this.scale), this.scale * factor));
    const ratio = scale / this.scale;
    this.moved = true;
    this.place(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  // Brings an element to the middle, unless it is in view already.
  show(element) {
    const box = element.getBoundingClientRect();
    const view = this.canvas.getBoundingClientRect();
    const shift = (start, end) =>
      box[start] < view[start] || box[end] > view[end]
        ? (view[start] + view[end] - box[start] - box[end]) / 2
        : 0;
    const [right, down] = [shift("left", "right"), shift("top", "bottom")];
    if (right || down) this.pan(right, down);
  }

  wheel(event) {
    // A plain wheel belongs to the notebook. A pinch arrives as a wheel with Ctrl.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const view = this.canvas.getBoundingClientRect();
    const notches = Math.max(-30, Math.min(30, event.deltaY));
    this.zoom(Math.exp(-notches / 150), event.clientX - view.left, event.clientY - view.top);
  }

  drag(press) {
    this.dragged = false;
    const view = this.canvas.getBoundingClientRect();
    const onResizeHandle = view.right - press.clientX < 16 && view.bottom - press.clientY < 16;
    if (press.button !== 0 || onResizeHandle) return;
    let last = press;
    const released = new AbortController();
    const options = { signal: released.signal };
    const move = (event) => {
      const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (!this.dragged && Math.hypot(right, down) < DRAG_THRESHOLD) return;
      this.dragged = true;
      this.pan(right, down);
      last = event;
    };
    window.addEventListener("pointermove", move, options);
    window.addEventListener("pointerup", () => released.abort(), options);
    window.addEventListener("pointercancel", () => released.abort(), options);
  }
}
