//! A request that is not served, and how its caller is told.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heddle_model::ParseIdError;

use crate::document::Format;

pub type Answer<T = Response> = Result<T, Failure>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// Hadoop's `RemoteException`, whose class some clients look at.
    pub(crate) fn as_document(&self, format: Format) -> Response {
        let (package, exception) = match self.status {
            StatusCode::NOT_FOUND => ("yarn.webapp", "NotFoundException"),
            StatusCode::FORBIDDEN => ("yarn.webapp", "ForbiddenException"),
            StatusCode::UNAUTHORIZED => ("security.authorize", "AuthorizationException"),
            status if status.is_client_error() => ("yarn.webapp", "BadRequestException"),
            _ => ("yarn.exceptions", "YarnException"),
        };
        let document = format.named("RemoteException", |error| {
            error.text("exception", exception).text("message", &self.message);
            error.text("javaClassName", format_args!("org.apache.hadoop.{package}.{exception}"));
        });
        (self.status, document).into_response()
    }
}

/// The server puts it into words, as only it knows whether a page or a document was asked for.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

impl From<ParseIdError> for Failure {
    fn from(error: ParseIdError) -> Self {
        Self::bad_request(error)
    }
}
