//! The four protocols that the ResourceManager serves.

mod admin;
pub(crate) mod audit;
mod client;
mod master;
mod tracker;

pub(crate) use admin::AdminService;
pub(crate) use client::ClientService;
pub(crate) use master::MasterService;
pub(crate) use tracker::TrackerService;
