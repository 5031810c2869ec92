//! The ResourceManager's REST interface, pages, metrics and proxy.

mod active;
mod history;
mod impersonation;
mod metrics;
mod pages;
mod proxy;
mod rest;
mod server;
mod site;
mod standby;

pub(crate) use server::WebServer;
