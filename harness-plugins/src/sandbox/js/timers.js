// Timers. The host keeps one alarm, for the earliest.

import { cause, send } from "./channel.js";

/**
 * @typedef {object} Timer
 * @property {number} id
 * @property {number} due
 * @property {number | undefined} period
 * @property {() => void} run
 * @property {import("./channel.js").Incoming | undefined} call
 * @property {Error | undefined} origin Where it was set, unless it may be left running.
 */

/** @type {Map<unknown, Timer>} */
export const timers = new Map();
/**
 * The latest first, so that the next is popped.
 * @type {Timer[]}
 */
const queue = [];
let nextId = 1;
/** An alarm for now cannot be taken back, and each one that rings may ask for more. */
let isRinging = false;

/**
 * The index before which all timers run later than this one.
 * @param {Timer} timer
 */
function position({ due, id }) {
  let [low, high] = [0, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const other = queue[middle];
    if ((other.due - due || other.id - id) > 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

function setAlarm() {
  if (isRinging) return;
  const next = queue.at(-1);
  const ms = next ? Math.max(0, Math.ceil(next.due - performance.now())) : null;
  isRinging = ms === 0;
  send({ wake: { ms } });
}

/** @param {Timer} timer */
function enqueue(timer) {
  queue.splice(position(timer), 0, timer);
  if (queue.at(-1) === timer) setAlarm();
}

/**
 * @param {() => void} run
 * @param {unknown} delay
 * @param {{ repeats?: boolean, origin?: Error }} options
 */
export function schedule(run, delay, { repeats, origin }) {
  const ms = Math.min(Math.max(Number(delay) || 0, repeats ? 1 : 0), 2 ** 31);
  const [period, call] = repeats ? [ms, undefined] : [undefined, cause.call];
  const timer = { id: nextId++, due: performance.now() + ms, period, run, call, origin };
  timers.set(timer.id, timer);
  enqueue(timer);
  return timer.id;
}

/** @param {boolean} repeats */
const setter =
  (repeats) =>
  (/** @type {Function} */ run, /** @type {unknown} */ delay, /** @type {unknown[]} */ ...args) => {
    if (typeof run !== "function") throw new TypeError("a timer needs a function");
    return schedule(() => run(...args), delay, { repeats, origin: new Error() });
  };

export const setTimeout = setter(false);
export const setInterval = setter(true);

/** @param {unknown} id */
export function clearTimeout(id) {
  const timer = timers.get(id);
  if (!timer) return;
  timers.delete(id);
  queue.splice(position(timer), 1);
  if (queue.length === 0) setAlarm();
}

/** Runs one timer, so that the promises which it settles come before the next. */
export async function onWake() {
  isRinging = false;
  const timer = queue.at(-1);
  if (!timer || timer.due > performance.now()) return setAlarm();
  queue.pop();
  if (timer.period) enqueue(Object.assign(timer, { due: performance.now() + timer.period }));
  else timers.delete(timer.id);
  setAlarm();
  cause.call = timer.call;
  timer.run();
}
