// Times, durations and counts, in words.

import { h } from "./dom.js";

const numbers = new Intl.NumberFormat("en");

export const count = (number) => numbers.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (seconds < 10) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
  return `${Math.floor(seconds / 86400)}d ${Math.floor(seconds / 3600) % 24}h`;
}

/** How long something ran, or has been running. */
export function elapsed({ startedAt, finishedAt }) {
  return startedAt
    ? duration((finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt))
    : "";
}

export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  const [amount] = duration(Math.abs(ahead)).replace(/\.\d/, "").split(" ");
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

export function moment(time) {
  return time && h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));
}

/** `WaitingForPool` as "Waiting for pool". */
export function words(name) {
  return (name ?? "").replace(/(?<=[a-z])([A-Z])|(?<=[A-Z])([A-Z])(?=[a-z])/g, (c) => ` ${c.toLowerCase()}`);
}
