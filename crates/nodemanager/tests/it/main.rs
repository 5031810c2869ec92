//! A real NodeManager, between a ResourceManager that the tests script and a master whose calls they make.

mod aggregation;
mod files;
mod harness;
mod health;
mod heartbeats;
mod launch;
mod limits;
mod processes;
mod recovery;
mod relaunch;
mod resource_manager;
mod restartable;
mod services;
mod tokens;
