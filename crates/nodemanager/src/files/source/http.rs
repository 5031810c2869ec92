//! A file that a web server gives. It has no time and no permissions to check.

use std::error::Error;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper::{Request, Response, Uri, header};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::TcpStream;

use super::{Download, Part};
use crate::files::FetchError;
use crate::worker::Session;

const MAX_REDIRECTS: usize = 20;
const ESCAPED: &AsciiSet = &{
    let (mut set, mut plain) = (NON_ALPHANUMERIC.add(b' '), b"/-._~!$&'()*+,;=:@".as_slice());
    while let [first, rest @ ..] = plain {
        (set, plain) = (set.remove(*first), rest);
    }
    set
};

type Failure = Box<dyn Error + Send + Sync>;

pub(super) async fn read(download: &Download, session: &Session) -> Result<(), FetchError> {
    if download.is_public {
        return Err(FetchError::PublicHttp);
    }
    send(download, session).await.map_err(|failure| FetchError::Http(failure.to_string()))
}

async fn send(download: &Download, session: &Session) -> Result<(), Failure> {
    let path = utf8_percent_encode(&download.location.path, ESCAPED);
    let mut body = follow(format!("http://{}{path}", download.location.authority).parse()?).await?;
    session.note(&Part::File { name: (&download.name).into(), length: body.size_hint().lower() });
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| format!("the server's answer broke off: {error}"))?;
        session.send(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(())
}

async fn follow(mut address: Uri) -> Result<Incoming, Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let response = get(&address).await?;
        let status = response.status();
        match response.headers().get(header::LOCATION) {
            Some(target) if status.is_redirection() => address = redirected(&address, target.to_str()?)?,
            _ if status.is_success() => return Ok(response.into_body()),
            _ => return Err(format!("the server answered {status}").into()),
        }
    }
    Err(format!("the server redirected it more than {MAX_REDIRECTS} times").into())
}

fn redirected(from: &Uri, target: &str) -> Result<Uri, Failure> {
    let authority = from.authority().map_or("", |authority| authority.as_str());
    let directory = from.path().rsplit_once('/').map_or("", |(directory, _)| directory);
    let whole = match target.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("http") => target.to_owned(),
        Some((scheme, _)) => return Err(format!("the server redirected it to {scheme:?}, which is not http").into()),
        None if target.starts_with("//") => format!("http:{target}"),
        None if target.starts_with('/') => format!("http://{authority}{target}"),
        None => format!("http://{authority}{directory}/{target}"),
    };
    Ok(whole.parse()?)
}

async fn get(address: &Uri) -> Result<Response<Incoming>, Failure> {
    let authority = address.authority().ok_or("it names no server")?;
    let stream = TcpStream::connect(format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(80))).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get(address.path_and_query().map_or("/", |target| target.as_str()));
    Ok(sender.send_request(request.header(header::HOST, authority.as_str()).body(Empty::<Bytes>::new())?).await?)
}
