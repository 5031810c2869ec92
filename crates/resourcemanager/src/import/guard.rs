//! Keeping the daemon from ending applications that only stock's state knows of.

use std::time::Duration;

use heddle_config::{Configuration, ResourceManagerSettings};
use prost::Message;
use tokio::time::timeout;

use super::site::Site;
use super::stock::{self, Stock};
use super::{ImportError, records};
use crate::stored::records::Cluster;

/// A takeover waits no longer than this to learn whether stock has run.
const GLANCE: Duration = Duration::from_secs(2);

/// Refuses a start that would end stock's applications. Returns the `stock_epoch` to store.
///
/// Stock raises its epoch at every start, so while that stands still it has run nothing that is new.
pub(crate) async fn check_start(
    conf: &Configuration,
    settings: &ResourceManagerSettings,
    last: Option<&Cluster>,
) -> Result<Option<i64>, ImportError> {
    let site = Site { conf, settings };
    if let Some(last) = last
        && stock_epoch(&site).await.is_none_or(|epoch| Some(epoch) == last.stock_epoch)
    {
        return Ok(last.stock_epoch);
    }
    let Some(source) = site.state().await? else { return Ok(None) };
    let stock = Stock::read(source.read_all().await?, &source)?;
    match stock.applications.values().filter(|application| application.is_live()).count() {
        0 => Ok(stock.next_epoch),
        live if last.is_some() => Err(ImportError::Overtaken { place: source.to_string(), live }),
        live => Err(ImportError::NotImported { place: source.to_string(), live }),
    }
}

/// `None` also if it cannot be told quickly: a cluster that has moved in must not depend on stock's place.
pub(super) async fn stock_epoch(site: &Site<'_>) -> Option<i64> {
    let read = async { site.state().await.ok()??.read_one(stock::EPOCH).await.ok()? };
    Some(records::Epoch::decode(timeout(GLANCE, read).await.ok()??).ok()?.next)
}
