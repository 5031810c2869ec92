//! A file that a web server gives. It has no time and no permissions to check.

use heddle_http::client::{self, HttpError};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Download, Part};
use crate::localiser::FetchError;
use crate::worker::Session;

const ESCAPED: &AsciiSet = &{
    let (mut set, mut plain) = (NON_ALPHANUMERIC.add(b' '), b"/-._~!$&'()*+,;=:@".as_slice());
    while let [first, rest @ ..] = plain {
        (set, plain) = (set.remove(*first), rest);
    }
    set
};

pub(super) async fn read(download: &Download, session: &Session) -> Result<(), FetchError> {
    if download.is_public {
        return Err(FetchError::PublicHttp);
    }
    let path = utf8_percent_encode(&download.location.path, ESCAPED).to_string();
    let fetched = client::fetch(&download.location.authority, &path).await;
    let mut body = fetched.map_err(|error| FetchError::Http(error.cause().to_owned()))?;
    session.note(&Part::File { name: (&download.name).into(), length: body.length().unwrap_or(0) });
    let broke_off = |error: HttpError| FetchError::Http(format!("the server's answer broke off: {}", error.cause()));
    while let Some(bytes) = body.next().await.map_err(broke_off)? {
        session.send(&bytes);
    }
    Ok(())
}
