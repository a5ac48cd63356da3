// Which part of a long pane is worth drawing. A step that is out of sight is only an empty button.

import { redraw } from "./frame.js";

const STRIDE = 500;

export class Sight {
  #top = 0;

  /** Whether `y`, in pixels from the top of the pane's content, is in view or nearly so. */
  covers(y) {
    return y > this.#top - 2 * STRIDE && y < this.#top + innerHeight + 2 * STRIDE;
  }

  /** Call it when the pane is drawn, and when it scrolls. */
  follow(pane) {
    if (Math.abs(pane.scrollTop - this.#top) < STRIDE) return;
    this.#top = pane.scrollTop;
    redraw();
  }
}
