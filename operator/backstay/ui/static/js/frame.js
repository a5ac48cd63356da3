// When the page is drawn: once per frame, after whatever changed.

let draw = () => {};
let due = false;

export function drawWith(callback) {
  draw = callback;
  draw();
}

export function redraw() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    draw();
  });
}
