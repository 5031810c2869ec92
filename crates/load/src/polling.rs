//! Readers that fetch REST listings and pages without pause.

use heddle_client::Cluster;
use heddle_http::client::HttpError;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::shared::CALL_TIMEOUT;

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

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Polled {
    pub requests: u64,
    pub bytes: u64,
}

/// Has `readers` poll for as long as `work` takes. They get a thread of their own, so that the load is not slowed by
/// its own generator.
pub async fn while_polling<T>(
    cluster: Cluster,
    readers: u32,
    work: impl Future<Output = T>,
) -> (T, Result<Polled, HttpError>) {
    let stop = CancellationToken::new();
    let polling = poll(Cluster { timeout: CALL_TIMEOUT, ..cluster }, readers, stop.clone());
    let thread = spawn_blocking(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("the load has left a few files to open").block_on(polling)
    });
    let outcome = {
        let _then = stop.drop_guard();
        work.await
    };
    (outcome, thread.await.expect("no task panics"))
}

async fn poll(cluster: Cluster, readers: u32, stop: CancellationToken) -> Result<Polled, HttpError> {
    let readers: JoinSet<_> = (0..readers).map(|index| read(cluster.clone(), index, stop.clone())).collect();
    let all = readers.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(Polled { requests: all.iter().map(|one| one.requests).sum(), bytes: all.iter().map(|one| one.bytes).sum() })
}

async fn read(cluster: Cluster, index: u32, stop: CancellationToken) -> Result<Polled, HttpError> {
    let (address, mut polled) = (cluster.settings.resource_managers[0].web.to_string(), Polled::default());
    let reading = async {
        for path in PATHS.iter().cycle().skip(index as usize) {
            let mut answer = cluster.download(&address, path).await?;
            while let Some(bytes) = answer.next().await? {
                polled.bytes += bytes.len() as u64;
            }
            polled.requests += 1;
        }
        Ok(())
    };
    stop.run_until_cancelled(reading).await.unwrap_or(Ok(())).map(|()| polled)
}
