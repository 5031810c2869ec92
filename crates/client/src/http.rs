//! Documents from the daemons' REST.

use heddle_http::client::{self, Download, HttpError};
use serde::de::DeserializeOwned;

use crate::Cluster;
use crate::backoff::Backoff;

const MAX_DOCUMENT_BYTES: usize = 256 << 20;

impl Cluster {
    /// A JSON document from the first ResourceManager that answers. `target` is a path, perhaps with a query.
    pub async fn rest<T: DeserializeOwned>(&self, target: &str) -> Result<T, HttpError> {
        let (managers, backoff) = (&self.settings.resource_managers, Backoff::start());
        let mut tries = 0;
        loop {
            let answer = self.rest_at(&managers[tries % managers.len()].web.to_string(), target).await;
            tries += 1;
            let is_last = tries % managers.len() == 0;
            if !answer.as_ref().is_err_and(HttpError::is_transient) || is_last && backoff.quiet_for() >= self.patience()
            {
                return answer;
            }
            if is_last {
                backoff.pause().await;
            }
        }
    }

    /// A JSON document from the daemon at `address`, which is `host:port`.
    pub async fn rest_at<T: DeserializeOwned>(&self, address: &str, target: &str) -> Result<T, HttpError> {
        let bytes = self.download(address, target).await?.whole(MAX_DOCUMENT_BYTES).await?;
        serde_json::from_slice(&bytes)
            .map_err(|error| HttpError::Malformed { address: address.to_owned(), cause: error.to_string() })
    }

    pub async fn download(&self, address: &str, target: &str) -> Result<Download, HttpError> {
        client::get(address, target, &self.user, self.timeout).await
    }
}
