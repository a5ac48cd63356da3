// Whether the page is still live. A feed says nothing when the cluster stops answering, so this asks.

import { read, Refusal } from "./api.js";
import { redraw } from "./frame.js";

const EVERY_MS = 10_000;

export const health = { namespace: "", fault: null };

export async function checkHealth() {
  if (document.hidden) return;
  try {
    Object.assign(health, await read("health"));
  } catch (error) {
    // A refusal is reported by the page's own feed.
    health.fault = error instanceof Refusal ? null : "The dashboard's command has stopped";
  }
  redraw();
}

setInterval(checkHealth, EVERY_MS);
document.addEventListener("visibilitychange", checkHealth);
