//! Keeping the daemon from ending applications that only stock's state knows of.

use std::time::Duration;

use heddle_config::{Configuration, ResourceManagerSettings};
use tokio::time::timeout;

use super::error::ImportError;
use super::site::Site;
use super::stock::{self, Stock};
use crate::stored;
use crate::stored::records::Cluster;

/// A takeover waits no longer than this to learn whether stock has run.
const MARK_TIMEOUT: Duration = Duration::from_secs(2);

/// Refuses a start that would end stock's applications. Returns the `stock_mark` to store.
pub(crate) async fn check_start(
    conf: &Configuration,
    settings: &ResourceManagerSettings,
    last: Option<&Cluster>,
) -> Result<Option<String>, ImportError> {
    let site = Site { conf, settings };
    // A cluster that has moved in must not depend on stock's place.
    if let Some(last) = last {
        let mark = timeout(MARK_TIMEOUT, stock_mark(&site)).await.ok().flatten();
        if mark.is_none() || mark == last.stock_mark {
            return Ok(last.stock_mark.clone());
        }
    }
    let Some(source) = site.state().await? else { return Ok(None) };
    let stock = Stock::read(source.read_all().await?, &source)?;
    match stock.applications.values().filter(|application| application.is_live()).count() {
        0 => Ok(stock_mark(&site).await),
        live if last.is_some() => Err(ImportError::Overtaken { place: source.to_string(), live }),
        live => Err(ImportError::NotImported { place: source.to_string(), live }),
    }
}

/// It changes whenever stock starts: that raises the epoch or, on an emptied store, makes a new key.
///
/// `None` if stock has no state, or that cannot be read.
pub(super) async fn stock_mark(site: &Site<'_>) -> Option<String> {
    let (source, mut records) = (site.state().await.ok()??, Vec::new());
    for path in [stock::EPOCH, stock::MASTER_KEYS, stock::MASTER_KEYS_FILE] {
        records.extend(source.read_one(path).await.ok()?.unwrap_or_default());
    }
    (!records.is_empty()).then(|| stored::digest(&records))
}
