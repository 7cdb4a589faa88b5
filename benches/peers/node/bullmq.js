// BullMQ's side of the fleet rows on Redis. A node is a Worker, with connections of its own.

import { Queue, Worker } from "bullmq";
import { batches, fleet, follow, handler, url, via } from "./side.js";

await follow({
  async prepare() {
    const queue = new Queue("job", { connection: { url } });
    if (fleet.limit !== null) await queue.setGlobalConcurrency(fleet.limit);
    for (const inputs of batches()) {
      await queue.addBulk(inputs.map((data) => ({ name: "job", data })));
    }
    await queue.close();
  },

  async startNode() {
    const worker = new Worker("job", handler, { connection: { url: via }, concurrency: fleet.workers });
    worker.on("error", (error) => {
      console.error(error);
      process.exit(1);
    });
    await worker.waitUntilReady();
  },
});
