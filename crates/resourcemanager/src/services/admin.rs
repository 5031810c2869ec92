//! `yarn rmadmin`: queues, nodes, labels and users.

use std::sync::Arc;
use std::time::Duration;

use heddle_cluster::{Cluster, Decommission};
use heddle_config::UserSettings;
use heddle_model::{Name, NodeId, Resources};
use heddle_security::Identity;
use heddle_wire::proto::{DecommissionType, Empty};
use heddle_wire::protocols::admin::Call;
use heddle_wire::{Exception, Invalid, Reply, class, decode_resources, proto, required};

use super::audit;
use crate::reload;
use crate::shell::Shell;
use crate::translate::{MAX_NAME, checked, node_id, refusal};

pub(crate) struct AdminService(pub(crate) Arc<Shell>);

impl AdminService {
    pub(crate) async fn call(&self, peer: &Identity, call: Call) -> Result<Reply, Exception> {
        let (shell, method) = (&*self.0, call.name());
        let caller = shell.users.get().identify(peer).await?;
        // As in YARN, anyone may look up groups.
        let is_open = matches!(call, Call::GetGroups(..));
        let is_question = is_open || matches!(call, Call::GetDecommissioningNodes(..));
        let outcome = if is_open || shell.core.run(move |cluster| cluster.is_admin(&caller)).await {
            self.carry_out(call).await
        } else {
            let refusal = format!("the user {} may not call {method}; see yarn.admin.acl", peer.user);
            Err(Exception::new(class::ACCESS_CONTROL, refusal))
        };
        if !is_question || outcome.is_err() {
            audit::actor(peer).record(method, "cluster", outcome.as_ref().err());
        }
        outcome
    }

    async fn carry_out(&self, call: Call) -> Result<Reply, Exception> {
        let shell = &*self.0;
        let (outcome, reply) = match call {
            Call::GetGroups(request, reply) => {
                let groups = shell.users.get().groups_of(&checked("the user", &request.user, MAX_NAME)?).await;
                let groups = groups.iter().map(ToString::to_string).collect();
                return Ok(reply.with(proto::GetGroupsForUserResponse { groups }));
            }
            Call::GetDecommissioningNodes(_, reply) => {
                let nodes = shell.core.run(|cluster| cluster.decommissioning_nodes()).await;
                let decommissioning_nodes = nodes.iter().map(Into::into).collect();
                return Ok(reply.with(proto::CheckForDecommissioningNodesResponse { decommissioning_nodes }));
            }
            Call::RefreshQueues(_, reply) | Call::RefreshMaxPriority(_, reply) => (reload::queues(shell).await, reply),
            Call::RefreshNodes(request, reply) => (self.refresh_nodes(request).await, reply),
            Call::UpdateNodeResource(request, reply) => (self.resize_nodes(request).await, reply),
            Call::RefreshNodeResources(_, reply) => (reload::node_resources(shell).await, reply),
            Call::AddLabels(request, reply) => (self.add_labels(request).await, reply),
            Call::RemoveLabels(request, reply) => (self.remove_labels(request).await, reply),
            Call::ReplaceLabels(request, reply) => (self.label_nodes(request).await, reply),
            Call::RefreshAdminAcls(_, reply) => (reload::users(shell, with_admin_acl).await, reply),
            Call::RefreshProxyUsers(_, reply) => (reload::users(shell, with_proxy_users).await, reply),
            Call::RefreshGroups(_, reply) => (reload::users(shell, with_groups).await, reply),
        };
        outcome.map(|()| reply.with(Empty {}))
    }

    async fn refresh_nodes(&self, request: proto::RefreshNodesRequest) -> Result<(), Exception> {
        let limit = |seconds: i32| u64::try_from(seconds).map_or(Duration::MAX, Duration::from_secs);
        let graceful = |configured| Decommission::Graceful(request.decommission_timeout.map_or(configured, limit));
        match request.decommission_type() {
            DecommissionType::Normal => reload::nodes(&self.0, |_| Decommission::Now).await?,
            DecommissionType::Graceful => reload::nodes(&self.0, graceful).await?,
            DecommissionType::Forceful => self.0.core.run(Cluster::finish_decommissioning).await,
        }
        Ok(())
    }

    async fn resize_nodes(&self, request: proto::UpdateNodeResourceRequest) -> Result<(), Exception> {
        let size = |resize: proto::NodeResize| -> Result<(NodeId, Resources), Exception> {
            let option: proto::ResourceOption = required(resize.resource_option, "new size")?;
            if option.over_commit_timeout.is_some_and(|timeout| timeout >= 0) {
                return Err(Exception::yarn(
                    "heddle does not support an overcommit timeout: without one, containers beyond the new size finish",
                ));
            }
            let size = decode_resources(&required(option.resource, "new size")?, self.0.types())?;
            Ok((node_id(resize.node_id.as_ref())?, size))
        };
        let sizes: Vec<_> = request.node_resource_map.into_iter().map(size).collect::<Result<_, _>>()?;
        self.0.core.run(move |cluster| cluster.resize_nodes(&sizes)).await.map_err(refusal)
    }

    async fn add_labels(&self, request: proto::AddToClusterNodeLabelsRequest) -> Result<(), Exception> {
        let described = request.node_labels.iter().map(|label| (label.name(), label.is_exclusive()));
        let named = request.deprecated_node_labels.iter().map(|name| (name.as_str(), true));
        // Hadoop's client lists each label both ways.
        let labels = described.chain(named.filter(|_| request.node_labels.is_empty()));
        let labels = labels.map(|(name, exclusive)| Ok((label(name)?, exclusive)));
        let labels: Vec<_> = labels.collect::<Result<_, Invalid>>()?;
        self.0.core.run(move |cluster| cluster.add_labels(&labels)).await.map_err(Exception::yarn)
    }

    async fn remove_labels(&self, request: proto::RemoveFromClusterNodeLabelsRequest) -> Result<(), Exception> {
        let labels: Vec<_> = request.node_labels.iter().map(|name| label(name)).collect::<Result<_, _>>()?;
        self.0.core.run(move |cluster| cluster.remove_labels(&labels)).await.map_err(Exception::yarn)
    }

    async fn label_nodes(&self, request: proto::ReplaceLabelsOnNodesRequest) -> Result<(), Exception> {
        let assignment = |entry: &proto::NodeIdToLabels| {
            let node = node_id(entry.node_id.as_ref())?;
            match &entry.node_labels[..] {
                [] => Ok((node, Name::default())),
                [only] => Ok((node, label(only)?)),
                _ => Err(Exception::yarn(format_args!("{} can have only one label", node.host))),
            }
        };
        let labels: Vec<_> = request.node_to_labels.iter().map(assignment).collect::<Result<_, _>>()?;
        let only_known = request.fail_on_unknown_nodes();
        self.0.core.run(move |cluster| cluster.label_nodes(&labels, only_known)).await.map_err(refusal)
    }
}

fn label(name: &str) -> Result<Name, Invalid> {
    checked("a label", name.trim(), MAX_NAME)
}

fn with_admin_acl(running: UserSettings, fresh: UserSettings) -> UserSettings {
    UserSettings { admin_acl: fresh.admin_acl, ..running }
}

fn with_proxy_users(running: UserSettings, fresh: UserSettings) -> UserSettings {
    UserSettings { proxy_users: fresh.proxy_users, ..running }
}

fn with_groups(running: UserSettings, fresh: UserSettings) -> UserSettings {
    let UserSettings { system_groups, static_groups, group_cache_time, .. } = fresh;
    UserSettings { system_groups, static_groups, group_cache_time, ..running }
}
