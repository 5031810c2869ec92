/// How a container ended. The recovery records store it under these tags.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Exit {
    #[prost(sint32, required, tag = 1)]
    pub status: i32,
    #[prost(string, required, tag = 2)]
    pub diagnostics: String,
}

impl Exit {
    pub fn new(status: i32, diagnostics: impl Into<String>) -> Self {
        Self { status, diagnostics: diagnostics.into() }
    }
}
