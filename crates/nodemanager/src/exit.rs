/// How a container ended. The recovery records store it under these tags.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Exit {
    #[prost(sint32, required, tag = 1)]
    pub status: i32,
    #[prost(string, required, tag = 2)]
    pub diagnostics: String,
}

impl Exit {
    pub const NOT_LAUNCHED: i32 = -1;
    pub const ABORTED: i32 = -100;
    pub const DISKS_FAILED: i32 = -101;
    pub const OVER_VIRTUAL_MEMORY: i32 = -103;
    pub const OVER_MEMORY: i32 = -104;
    pub const STOPPED_BY_MASTER: i32 = -105;
    pub const STOPPED_BY_RESOURCE_MANAGER: i32 = -106;
    pub const APPLICATION_OVER: i32 = -107;
    /// Also what YARN reports when localisation fails.
    pub const UNSET: i32 = -1000;

    pub fn new(status: i32, diagnostics: impl Into<String>) -> Self {
        Self { status, diagnostics: diagnostics.into() }
    }
}
