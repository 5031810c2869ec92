//! The real core under a virtual clock: workloads, faults and invariants.
//!
//! A [`World`] is a second shell around [`heddle_cluster::Cluster`], with simulated nodes and masters in place of
//! sockets. [`run_seed`] makes a cluster, a policy, a workload and faults from one number.

mod checks;
mod fault;
mod job;
mod master;
mod network;
mod node;
mod random;
pub mod replay;
mod store;
mod world;

pub use checks::Violation;
pub use fault::Fault;
pub use job::{Job, Manner, NodeSpec, Stage};
pub use network::Network;
pub use random::{SeedFailure, random_world, run_seed};
pub use world::{Checking, Tally, World};
