//! Readers that fetch REST listings and pages without pause.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use heddle_client::Cluster;
use heddle_http::client::HttpError;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

/// An application's own page is left out, as it would call the simulated nodes for a log.
const PATHS: [&str; 10] = [
    "/ws/v1/cluster/apps",
    "/cluster",
    "/ws/v1/cluster/nodes",
    "/cluster/apps?q=load",
    "/ws/v1/cluster/scheduler",
    "/cluster/nodes",
    "/ws/v1/cluster/metrics",
    "/cluster/scheduler?queue=root",
    "/ws/v1/cluster/appstatistics",
    "/metrics",
];

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Polled {
    pub requests: u64,
    pub bytes: u64,
}

#[derive(Default)]
struct Counts {
    requests: AtomicU64,
    bytes: AtomicU64,
}

/// Has `readers` poll for as long as `work` takes. They get a thread of their own, so that the load is not slowed by
/// its own generator.
pub async fn while_polling<T>(
    cluster: Cluster,
    readers: u32,
    work: impl Future<Output = T>,
) -> (T, Result<Polled, HttpError>) {
    let (stop, counts) = (CancellationToken::new(), Arc::new(Counts::default()));
    let polling = poll(
        Arc::new(Cluster { timeout: crate::shared::CALL_TIMEOUT, ..cluster }),
        readers,
        counts.clone(),
        stop.clone(),
    );
    let thread = spawn_blocking(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("the load has left a few files to open").block_on(polling)
    });
    let outcome = {
        let _then = stop.drop_guard();
        work.await
    };
    let polled = || Polled { requests: counts.requests.load(Relaxed), bytes: counts.bytes.load(Relaxed) };
    (outcome, thread.await.expect("no task panics").map(|()| polled()))
}

async fn poll(
    cluster: Arc<Cluster>,
    readers: u32,
    counts: Arc<Counts>,
    stop: CancellationToken,
) -> Result<(), HttpError> {
    let mut readers: JoinSet<_> = (0..readers).map(|index| read(cluster.clone(), index, counts.clone())).collect();
    let first_to_fail = stop.run_until_cancelled(readers.join_next()).await.flatten();
    first_to_fail.map_or(Ok(()), |failed| failed.expect("no task panics"))
}

async fn read(cluster: Arc<Cluster>, index: u32, counts: Arc<Counts>) -> Result<(), HttpError> {
    let address = cluster.settings.resource_managers[0].web.to_string();
    for path in PATHS.iter().cycle().skip(index as usize) {
        let mut answer = cluster.download(&address, path).await?;
        while let Some(bytes) = answer.next().await? {
            counts.bytes.fetch_add(bytes.len() as u64, Relaxed);
        }
        counts.requests.fetch_add(1, Relaxed);
    }
    Ok(())
}
