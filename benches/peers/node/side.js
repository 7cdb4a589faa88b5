// What both peers share: the requests of benches/fleet/plan.rs, the tasks, and the meter.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const plan = JSON.parse(process.env.BENCH_PLAN);
export const url = plan.url;
export const { via, fleet, backlog } = plan.work.fleet;

const BATCH = 5000;
const SUBJECT = "Your order has shipped and should reach you within three days";

/** The inputs of the backlog, in batches. They are those of `harness::job`. */
export function* batches() {
  for (let first = 0; first < backlog; first += BATCH) {
    const length = Math.min(BATCH, backlog - first);
    yield Array.from({ length }, (_, i) => [first + i, `customer-${first + i}@example.com`, SUBJECT]);
  }
}

const reading = { seconds: 0, busy_seconds: 0, tasks: 0 };
let running = 0;

function readUntilNow() {
  const now = performance.now() / 1000;
  reading.busy_seconds += running * (now - reading.seconds);
  reading.seconds = now;
  return reading;
}

export async function handler() {
  const [least, most] = fleet.sleep;
  readUntilNow();
  running += 1;
  await sleep(least + Math.floor(Math.random() * (most - least + 1)));
  readUntilNow();
  running -= 1;
  reading.tasks += 1;
}

/** Answers requests until the input ends. */
export async function follow({ prepare, startNode }) {
  const requests = {
    prepare: async () => void (await prepare()),
    start: async () => void (await Promise.all(Array.from({ length: fleet.nodes }, startNode))),
    read: readUntilNow,
  };
  for await (const request of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify((await requests[request]()) ?? null));
  }
  process.exit(0);
}
