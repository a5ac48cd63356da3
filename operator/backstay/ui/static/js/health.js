// Whether the page is still live. A feed says nothing when the cluster stops answering, so this asks.

import { post, read, Refusal } from "./api.js";
import { redraw } from "./frame.js";

const EVERY_MS = 5000;

export const health = { namespace: "", fault: null, forbidden: [], now: 0 };
/** It ends the actions in flight when the command stops answering. */
let answering = new AbortController();

const HELD_IN = { journals: "pooled steps and sub-flows", jobbatches: "JobBatches and their entries" };

/** What the pages lack because of the user's role, and the cure; or null. */
export function forbiddenNote() {
  if (!health.forbidden.length) return null;
  const kinds = health.forbidden.map((kind) => `${kind}.backstay.dev`).join(" and ");
  const lacking = health.forbidden.map((kind) => HELD_IN[kind]).join(", and ");
  return `Your role may not read ${kinds}, so lists, counts and details lack ${lacking}. Ask for get, list and watch there.`;
}

export async function checkHealth() {
  try {
    Object.assign(health, await read("health"));
  } catch (error) {
    // A refusal is reported by the page's own feed.
    health.fault = error instanceof Refusal ? null : error.message;
    answering.abort();
    answering = new AbortController();
  }
  redraw();
}

/** Carry out an action now, or not at all. An error says which of the two is known. */
export async function perform(action, body) {
  await checkHealth();
  if (health.fault) throw new Error(`${health.fault}. Nothing was changed.`);
  try {
    return await post(`actions/${action}?asked=${health.now}`, body, answering.signal);
  } catch (error) {
    throw error instanceof Refusal
      ? error
      : new Error(`${error.message}. This may or may not have been done.`);
  }
}

const checkIfShown = () => document.hidden || checkHealth();
setInterval(checkIfShown, EVERY_MS);
document.addEventListener("visibilitychange", checkIfShown);
