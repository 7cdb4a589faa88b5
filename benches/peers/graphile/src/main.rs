//! The side of the `graphile_worker` crate in D1. `benches/fleet` runs it.

#[path = "../../../harness/mod.rs"]
mod harness;
#[path = "../../../fleet/plan.rs"]
mod plan;

use graphile_worker::{
    DbExecutor, DbParams, IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, Worker, WorkerContext,
    WorkerUtils,
};
use plan::{Bulk, Work};
use serde::{Deserialize, Serialize};
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

// The settings of the crate's own throughput benchmark.
const CONCURRENCY: usize = 500;
const LOCAL_QUEUE: usize = 5_000;
const BATCH_DELAY: Duration = Duration::from_millis(5);

static HANDLED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Serialize, Deserialize)]
struct Job {
    input: harness::Job,
}

impl TaskHandler for Job {
    const IDENTIFIER: &'static str = "job";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {
        black_box(self);
        HANDLED.fetch_add(1, Ordering::Relaxed);
        Ok::<(), String>(())
    }
}

fn job(n: usize) -> Job {
    Job { input: harness::job(n) }
}

fn main() {
    let plan = plan::given().expect("benches/peers/compare runs this program");
    let Work::Bulk(bulk) = plan.work else { panic!("this peer has only the D1 rows") };
    let runtime = Builder::new_multi_thread().worker_threads(harness::rows::WORKERS).enable_all().build().unwrap();
    let url = match bulk {
        // Otherwise the server plans the statements of `add_job` again for every call.
        Bulk::Single { .. } => format!("{}&options=-c%20plan_cache_mode%3Dforce_generic_plan", plan.url),
        Bulk::Drain { .. } | Bulk::Batch { .. } => plan.url,
    };
    let options = Worker::options()
        .database_url(&url)
        .concurrency(CONCURRENCY)
        .local_queue(LocalQueueConfig::default().with_size(LOCAL_QUEUE))
        .complete_job_batch_delay(BATCH_DELAY)
        .listen_os_shutdown_signals(false)
        .define_job::<Job>();
    let worker = Arc::new(runtime.block_on(options.init()).unwrap());
    let utils = worker.create_utils();

    plan::answer("prepare", || {
        if let Bulk::Drain { tasks } = bulk {
            runtime.block_on(fill(&utils, tasks));
        }
    });
    plan::answer("start", || {
        let began = Instant::now();
        match bulk {
            Bulk::Drain { tasks } => runtime.block_on(drain(&worker, tasks)),
            Bulk::Batch { tasks } => runtime.block_on(fill(&utils, tasks)),
            Bulk::Single { tasks, threads } => runtime.block_on(submit_singly(&utils, tasks, threads)),
        }
        began.elapsed().as_secs_f64()
    });
}

async fn fill(utils: &WorkerUtils, tasks: usize) {
    let spec = JobSpec::default();
    let jobs = Vec::from_iter((0..tasks).map(|n| (job(n), &spec)));
    assert_eq!(utils.add_jobs(&jobs).await.unwrap().len(), tasks);
}

async fn submit_singly(utils: &WorkerUtils, tasks: usize, submitters: usize) {
    let submit = |first| {
        let utils = utils.clone();
        async move {
            for n in (first..tasks).step_by(submitters) {
                utils.add_job(job(n), JobSpec::default()).await.unwrap();
            }
        }
    };
    JoinSet::from_iter((0..submitters).map(submit)).join_all().await;
}

/// A finished job is deleted, so the drain ends when the table is empty.
async fn drain(worker: &Arc<Worker>, tasks: usize) {
    let running = Arc::clone(worker);
    tokio::spawn(async move { running.run().await.unwrap() });
    let any_job = "SELECT id FROM graphile_worker._private_jobs LIMIT 1";
    let began = Instant::now();
    while HANDLED.load(Ordering::Relaxed) < tasks
        || worker.database().fetch_optional(any_job, DbParams::new()).await.unwrap().is_some()
    {
        assert!(began.elapsed() < harness::PATIENCE, "the backlog was not drained");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
