//! Containers of any user and application, with files from anywhere.

use std::path::Path;

use heddle_filesystem::Location;
use heddle_model::{ApplicationId, ContainerId};
use heddle_testkit::set_mode;
use heddle_wire::Exception;
use heddle_wire::proto::{self, LocalResourceType as Type, LocalResourceVisibility as Visibility};
use tempfile::TempDir;

use crate::harness::{APPLICATION, Cluster, millis, shell};

/// Not under TMPDIR, which may be closed to other users.
pub fn open_dir() -> TempDir {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    set_mode(dir.path(), 0o755);
    dir
}

pub fn resource(url: &str, timestamp: i64, visibility: Visibility) -> proto::LocalResource {
    let Location { scheme, authority, path } = Location::parse(url);
    let (host, port) =
        authority.split_once(':').map_or((&*authority, -1), |(host, port)| (host, port.parse().unwrap()));
    let (scheme, host, port, file) = (Some(scheme), Some(host.to_owned()), Some(port), Some(path));
    proto::LocalResource {
        resource: Some(proto::Url { scheme, host, port, file, user_info: None }),
        timestamp: Some(timestamp),
        r#type: Some(Type::File.into()),
        visibility: Some(visibility.into()),
        ..Default::default()
    }
}

pub fn local(path: &Path, visibility: Visibility) -> proto::LocalResource {
    resource(&format!("file:{}", path.display()), millis(path.metadata().unwrap().modified().unwrap()), visibility)
}

pub fn with_files<Name: Into<String>>(
    files: impl IntoIterator<Item = (Name, proto::LocalResource)>,
    script: &str,
) -> proto::ContainerLaunchContext {
    let entry = |(name, file): (Name, _)| proto::LocalResourceEntry { key: Some(name.into()), value: Some(file) };
    proto::ContainerLaunchContext { local_resources: files.into_iter().map(entry).collect(), ..shell(script) }
}

/// One user's application.
pub struct Job<'a> {
    cluster: &'a Cluster,
    user: &'a str,
    pub id: ApplicationId,
    started: i64,
}

impl<'a> Job<'a> {
    pub fn new(cluster: &'a Cluster, sequence: i32, user: &'a str) -> Self {
        Self { cluster, user, id: ApplicationId { sequence, ..APPLICATION }, started: 0 }
    }

    pub async fn start(&mut self, context: proto::ContainerLaunchContext) -> Result<ContainerId, Exception> {
        self.started += 1;
        let (cluster, id, app_submitter) =
            (self.cluster, self.id.attempt(1).container(self.started), Some(self.user.into()));
        let claims = proto::ContainerTokenIdentifier { app_submitter, ..cluster.claims(id) };
        let master = proto::NmTokenIdentifier {
            app_attempt_id: Some(self.id.attempt(1).into()),
            app_submitter: claims.app_submitter.clone(),
            ..cluster.master_claims()
        };
        cluster.master_with(cluster.master_token(master)).start(cluster.sign(claims), context).await.map(|()| id)
    }

    /// The container's output, or else its status and diagnostics.
    pub async fn run(&mut self, context: proto::ContainerLaunchContext) -> Result<String, String> {
        let id = self.start(context).await.unwrap();
        let end = self.cluster.end_of(id).await;
        match end.exit_status() {
            0 => Ok(self.cluster.log(id, "stdout")),
            status => Err(format!("{status}: {}", end.diagnostics())),
        }
    }

    pub async fn cat(&mut self, file: proto::LocalResource) -> Result<String, String> {
        self.run(with_files([("file", file)], "cat file")).await
    }
}

#[track_caller]
pub fn assert_not_localised(outcome: Result<String, String>, cause: &str) {
    let failure = outcome.unwrap_err();
    assert!(failure.starts_with("-1000: Cannot localise ") && failure.contains(cause), "{failure}");
}
