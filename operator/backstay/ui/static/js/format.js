// Times, durations and counts, in words.

import { h } from "./dom.js";

const numbers = new Intl.NumberFormat("en");

export const count = (number) => numbers.format(number);
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(size || 1) / 10));
  return `${count(Number((size / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (seconds < 10) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
  return `${Math.floor(seconds / 86400)}d ${Math.floor(seconds / 3600) % 24}h`;
}

/** The `[from, to]` times, in ms, in which something was alive. It is dead between an end and a retry. */
export function lifetimes({ startedAt, finishedAt, deadSpans }) {
  if (!startedAt) return [];
  const [start, end] = [Date.parse(startedAt), finishedAt ? Date.parse(finishedAt) : Date.now()];
  const dead = deadSpans
    .map(({ since, until }) => [Date.parse(since), Date.parse(until)])
    .filter(([since, until]) => until > start && since < end);
  const starts = [start, ...dead.map(([, until]) => until)];
  return starts.map((from, i) => [from, Math.max(from, dead[i]?.[0] ?? end)]);
}

export const totalLength = (spans) => spans.reduce((sum, [from, to]) => sum + to - from, 0);

/** How long something ran, or has been running. */
export const elapsed = (part) => (part.startedAt ? duration(totalLength(lifetimes(part))) : "");

export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  const amount = duration(Math.abs(ahead)).replace(/\.\d| \d+s$| 0[mh]$/, "");
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

/** Such as "Tue 3 Mar, 02:30", in a time zone or else in the browser's. Another year is named. */
export function clockTime(time, timeZone) {
  const date = new Date(time);
  const yearOf = (each) => each.toLocaleString("en-GB", { year: "numeric", timeZone });
  const year = yearOf(date) === yearOf(new Date()) ? undefined : "numeric";
  const day = { weekday: "short", day: "numeric", month: "short", year };
  const clock = { hour: "2-digit", minute: "2-digit", second: date.getSeconds() ? "2-digit" : undefined };
  return date.toLocaleString("en-GB", { ...day, ...clock, timeZone });
}

/** One of the operator's messages, with clock times in place of its timestamps. */
export function withClockTimes(message, timeZone) {
  return message.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => clockTime(time, timeZone));
}

export function moment(time) {
  return time && h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));
}

/** `WaitingForPool` as "Waiting for pool". */
export function words(name) {
  return (name ?? "").replace(/(?<=[a-z])([A-Z])|(?<=[A-Z])([A-Z])(?=[a-z])/g, (c) => ` ${c.toLowerCase()}`);
}
