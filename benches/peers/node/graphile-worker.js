// graphile-worker's side of the fleet rows on PostgreSQL. A node is a runner, with a pool of its own.

import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { batches, fleet, follow, handler, url, via } from "./side.js";

const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

// A node fetches only when its local queue is empty, so the queue holds this much work for each worker.
const LOCAL_QUEUE_MILLIS = 1000;
const meanSleep = (fleet.sleep[0] + fleet.sleep[1]) / 2;

const worker = {
  connectionString: via,
  concurrentJobs: fleet.workers,
  maxPoolSize: fleet.workers + 2,
  localQueue: { size: Math.ceil((fleet.workers * LOCAL_QUEUE_MILLIS) / meanSleep) },
  completeJobBatchDelay: 50,
  failJobBatchDelay: 50,
};

await follow({
  async prepare() {
    const utils = await makeWorkerUtils({ connectionString: url, logger });
    await utils.migrate();
    for (const inputs of batches()) {
      // An array would be taken for a batch job.
      await utils.addJobs(inputs.map((input) => ({ identifier: "job", payload: { input } })));
    }
    await utils.release();
  },

  async startNode() {
    await run({ preset: { worker }, taskList: { job: handler }, crontab: "", noHandleSignals: true, logger });
  },
});
