//! The real core under a virtual clock: workloads, faults and invariants.
//!
//! A [`World`] is a second shell around [`heddle_cluster::Cluster`], with simulated nodes and masters in place of
//! sockets. [`run_seed`] makes a cluster, a policy, a workload and faults from one number.

mod job;
mod network;
mod random;
pub mod replay;
mod world;

pub use job::{AskStyle, Job, NodeSpec, Stage};
pub use network::Network;
pub use random::{SeedFailure, random_world, run_seed};
pub use world::{Checking, Fault, Tally, Violation, World};
