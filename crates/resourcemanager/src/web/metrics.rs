//! `/metrics` and `/jmx` of a ResourceManager.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use heddle_cluster::{ApplicationCounts, NodeCounts, PartitionView, QueueView};
use heddle_http::call::Call;
use heddle_http::error::Answer;
use heddle_http::metrics::{Beans, Exposition, Figure, bytes_of, label};
use heddle_model::Resources;

use super::site::{DAEMON, Shared, Site};
use crate::encode::queues::limit;

#[rustfmt::skip]
const CLUSTER: &[Figure<(NodeCounts, Resources)>] = &[
    Figure("NumActiveNMs", "nodes_running", "Nodes that take containers.", |(n, _)| n.running as i64),
    Figure("NumUnhealthyNMs", "nodes_unhealthy", "Nodes that report a fault.", |(n, _)| n.unhealthy as i64),
    Figure("NumDecommissioningNMs", "nodes_decommissioning", "Nodes that drain.", |(n, _)| n.decommissioning as i64),
    Figure("NumDecommissionedNMs", "nodes_decommissioned", "Excluded nodes.", |(n, _)| n.decommissioned as i64),
    Figure("NumLostNMs", "nodes_lost", "Nodes that fell silent.", |(n, _)| n.lost as i64),
    Figure("NumShutdownNMs", "nodes_shutdown", "Nodes that took leave.", |(n, _)| n.shutdown as i64),
    // A node that restarts registers afresh, and is never in this state.
    Figure("NumRebootedNMs", "", "", |_| 0),
    Figure("CapabilityMB", "", "", |(_, total)| total.memory_mb()),
    Figure("", "cluster_bytes", "The memory that nodes offer.", |(_, total)| bytes_of(total.memory_mb())),
    Figure("CapabilityVirtualCores", "cluster_vcores", "The vcores that nodes offer.", |(_, total)| total.vcores()),
];

/// For Prometheus, a queue's applications come once, and its resources once for each partition.
#[rustfmt::skip]
const APPLICATIONS: &[Figure<ApplicationCounts>] = &[
    Figure("AppsSubmitted", "queue_applications_submitted_total", "Applications accepted.", |a| a.submitted as i64),
    Figure("AppsPending", "queue_applications_pending", "Applications with no master yet.", |a| a.pending.into()),
    Figure("AppsRunning", "queue_applications_running", "Applications with a master.", |a| a.running.into()),
    Figure("AppsCompleted", "queue_applications_completed_total", "Applications finished.", |a| a.completed as i64),
    Figure("AppsFailed", "queue_applications_failed_total", "Applications that failed.", |a| a.failed as i64),
    Figure("AppsKilled", "queue_applications_killed_total", "Applications killed.", |a| a.killed as i64),
];

/// The start of the attributes' names, that of the names for Prometheus, their help, and how to read them.
type Amount = (&'static str, &'static str, &'static str, fn(&PartitionView) -> Resources);

const AMOUNTS: [Amount; 8] = [
    ("Allocated", "allocated", "Granted to containers.", |p| p.usage.used),
    ("Pending", "pending", "Asked for and not yet granted.", |p| p.usage.pending),
    ("Reserved", "held", "Held on nodes for large containers.", |p| p.usage.held),
    ("Available", "available", "What could still be granted.", |p| p.available),
    ("Guaranteed", "guaranteed", "The guarantee.", |p| p.guarantee),
    ("MaxCapacity", "maximum", "The limit.", limit),
    ("FairShare", "fair_share", "The share among busy queues.", |p| p.fair_share),
    ("SteadyFairShare", "steady_share", "The share if every queue were busy.", |p| p.steady_share),
];

#[rustfmt::skip]
const CONTAINERS: &[Figure<heddle_cluster::Usage>] = &[
    Figure("AllocatedContainers", "queue_containers", "Live containers.", |u| u.containers),
    Figure("PendingContainers", "queue_containers_pending", "Containers asked for.", |u| u.pending_containers),
    Figure("ReservedContainers", "queue_containers_held", "Containers that room is held for.", |u| u.held_containers),
];

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/metrics", get(prometheus)).route("/jmx", get(jmx))
}

async fn prometheus(State(site): Shared, call: Call) -> Answer<Exposition> {
    let (queues, mut exposition) = (site.session(&call).queue_snapshot().await?, Exposition::default());
    add_role(&mut exposition, true);
    exposition.add(CLUSTER, &[(String::new(), (queues.nodes, total(&queues.root)))]);
    let named: Vec<_> = queues.all().into_iter().map(|(_, queue)| (label("queue", &queue.path), queue)).collect();
    let applications: Vec<_> = named.iter().map(|(labels, queue)| (labels.clone(), queue.applications)).collect();
    exposition.add(APPLICATIONS, &applications);

    let partitions = named.iter().flat_map(|(labels, queue)| {
        let labels = move |partition: &PartitionView| format!("{labels},{}", label("partition", &partition.label));
        queue.partitions.iter().map(move |partition| (labels(partition), partition))
    });
    let usages: Vec<_> = partitions.clone().map(|(labels, partition)| (labels, partition.usage.clone())).collect();
    exposition.add(CONTAINERS, &usages);
    for (_, name, help, read) in AMOUNTS {
        let amounts = || partitions.clone().map(|(labels, partition)| (labels, read(partition)));
        let memory = amounts().map(|(labels, amount)| (labels, bytes_of(amount.memory_mb())));
        exposition.family(&format!("queue_{name}_bytes"), help, memory);
        exposition.family(&format!("queue_{name}_vcores"), help, amounts().map(|(labels, all)| (labels, all.vcores())));
    }
    Ok(exposition)
}

pub(super) fn add_role(exposition: &mut Exposition, is_active: bool) {
    let help = "1 on the active ResourceManager, and 0 on a standby.";
    exposition.family("active", help, [(String::new(), is_active.into())].into_iter());
}

async fn jmx(State(site): Shared, call: Call) -> Answer {
    let (queues, mut beans) =
        (site.session(&call).queue_snapshot().await?, Beans::new(&call, DAEMON.name, &site.address.host)?);
    if let Some(bean) = beans.add("ClusterMetrics") {
        bean.set("tag.ClusterMetrics", DAEMON.name).figures(CLUSTER, &(queues.nodes, total(&queues.root)));
    }
    for (_, queue) in queues.all() {
        let levels: String =
            queue.path.split('.').enumerate().map(|(level, name)| format!(",q{level}={name}")).collect();
        let (Some(bean), main) = (beans.add(&format!("QueueMetrics{levels}")), &queue.partitions[0]) else { continue };
        bean.set("tag.Queue", &*queue.path).set("ActiveUsers", queue.active_users);
        bean.set("ActiveApplications", queue.runnable).figures(APPLICATIONS, &queue.applications);
        bean.figures(CONTAINERS, &main.usage);
        for (name, .., read) in AMOUNTS {
            bean.set(&format!("{name}MB"), read(main).memory_mb()).set(&format!("{name}VCores"), read(main).vcores());
        }
    }
    Ok(beans.into_response())
}

pub(super) fn total(root: &QueueView) -> Resources {
    root.partitions.iter().map(|partition| partition.total).sum()
}
