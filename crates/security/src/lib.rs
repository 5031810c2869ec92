//! Who is calling: peer checks, SASL, tokens and their keys.

mod authentication;
mod custody;
mod groups;
mod identity;
mod keys;
pub mod sasl;
mod socket_owner;

pub use authentication::{Admission, Authentication, Refusal};
pub use custody::{foreign_step, is_open_to_all};
pub use groups::Groups;
pub use identity::{Identity, Proof, UserNameError, hadoop_user, own_name, own_user, short_name};
pub use ipnet::IpNet;
pub use keys::{KeyRing, MasterKey, Password};

/// Bytes from the kernel's generator.
pub fn random<const LENGTH: usize>() -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}
