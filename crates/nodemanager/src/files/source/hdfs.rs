//! Files and directories in HDFS.

use std::path::{Path, PathBuf};
use std::pin::pin;

use futures::TryStreamExt;
use futures::future::try_join_all;
use heddle_hdfs::{Client, FileStatus};

use super::{Download, Part, check_depth};
use crate::files::FetchError;
use crate::worker::Session;

pub(super) async fn read(download: &Download, session: &mut Session) -> Result<(), FetchError> {
    let (client, path) = (session.hdfs(&download.location)?, &download.location.path);
    let top = client.get_file_info(path).await?;
    download.check_unchanged(top.modification_time.cast_signed())?;
    if download.is_public {
        let parents = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
        for parent in try_join_all(parents.map(|parent| client.get_file_info(parent))).await? {
            download.check_public(parent.path.as_ref(), parent.permission.into(), 0o1)?;
        }
    }
    let is_file = !top.isdir;
    let mut pending = vec![(PathBuf::from(&download.name), top)];
    while let Some((name, status)) = pending.pop() {
        let source = Path::new(&status.path);
        download.check_public(source, status.permission.into(), if status.isdir { 0o5 } else { 0o4 })?;
        if status.isdir {
            check_depth(source, &name)?;
            session.note(&Part::Directory(name.clone().into()));
            let named = |child: FileStatus| (name.join(child.path.rsplit('/').next().unwrap_or_default()), child);
            pending.extend(client.list_status(&status.path, false).await?.into_iter().map(named));
        } else {
            send_file(download, &client, &status.path, name, session).await?;
        }
    }
    // It could have been replaced before it was opened.
    if is_file && !download.is_trial {
        download.check_unchanged(client.get_file_info(path).await?.modification_time.cast_signed())?;
    }
    Ok(())
}

async fn send_file(
    download: &Download,
    client: &Client,
    path: &str,
    name: PathBuf,
    session: &Session,
) -> Result<(), FetchError> {
    let reader = client.read(path).await?;
    let length = reader.file_length();
    session.note(&Part::File { name: name.into(), length: length as u64 });
    if !download.is_trial {
        let mut content = pin!(reader.read_range_stream(0, length));
        while let Some(packet) = content.try_next().await? {
            session.send(&packet);
        }
    }
    Ok(())
}
