//! A real NodeManager, between a ResourceManager that the tests script and a master that they play.

mod files;
mod harness;
mod heartbeats;
mod launch;
mod processes;
mod resource_manager;
mod services;
mod tokens;
