//! Amounts of memory, vcores and declared resource types.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Index, IndexMut, Sub, SubAssign};

/// One integer per resource type, at the index that [`crate::ResourceTypes`] gives it.
///
/// `Ord` is only there for sorted collections. Compare amounts with [`Resources::fits_in`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources([i64; Resources::MAX_TYPES]);

impl Resources {
    /// Memory, vcores and six declared types. A fixed width keeps the value off the heap.
    pub const MAX_TYPES: usize = 8;
    pub const MEMORY: usize = 0;
    pub const VCORES: usize = 1;
    /// The most of one type that a node or a container may have. A million nodes of this size sum without overflow.
    pub const MAX_AMOUNT: i64 = 1 << 42;

    pub const ZERO: Self = Self([0; Self::MAX_TYPES]);
    /// More than any cluster has: the value of a limit that is not set.
    pub const UNLIMITED: Self = Self([i64::MAX / 2; Self::MAX_TYPES]);

    pub const fn new(memory_mb: i64, vcores: i64) -> Self {
        let mut amounts = [0; Self::MAX_TYPES];
        amounts[Self::MEMORY] = memory_mb;
        amounts[Self::VCORES] = vcores;
        Self(amounts)
    }

    pub fn from_fn(amount_of: impl FnMut(usize) -> i64) -> Self {
        Self(std::array::from_fn(amount_of))
    }

    pub fn memory_mb(&self) -> i64 {
        self.0[Self::MEMORY]
    }

    pub fn vcores(&self) -> i64 {
        self.0[Self::VCORES]
    }

    pub fn amounts(&self) -> &[i64; Self::MAX_TYPES] {
        &self.0
    }

    pub fn is_zero(&self) -> bool {
        self.0.iter().all(|&amount| amount == 0)
    }

    /// Whether every amount lies between zero and [`Self::MAX_AMOUNT`].
    pub fn is_plausible(&self) -> bool {
        self.0.iter().all(|amount| (0..=Self::MAX_AMOUNT).contains(amount))
    }

    pub fn fits_in(&self, space: &Self) -> bool {
        self.0.iter().zip(&space.0).all(|(amount, room)| amount <= room)
    }

    /// The smaller amount of each type.
    pub fn each_min(&self, other: &Self) -> Self {
        Self::from_fn(|i| self[i].min(other[i]))
    }

    /// The larger amount of each type.
    pub fn each_max(&self, other: &Self) -> Self {
        Self::from_fn(|i| self[i].max(other[i]))
    }

    /// What is left after `other` is taken, never below zero.
    pub fn remaining_after(&self, other: &Self) -> Self {
        Self::from_fn(|i| (self[i] - other[i]).max(0))
    }

    /// `count` of these, capped at [`Self::UNLIMITED`].
    pub fn times(&self, count: i64) -> Self {
        Self::from_fn(|i| self[i].saturating_mul(count).min(Self::UNLIMITED[i]))
    }
}

impl Index<usize> for Resources {
    type Output = i64;

    fn index(&self, resource: usize) -> &i64 {
        &self.0[resource]
    }
}

impl IndexMut<usize> for Resources {
    fn index_mut(&mut self, resource: usize) -> &mut i64 {
        &mut self.0[resource]
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_fn(|i| self[i] + other[i])
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|i| self[i] - other[i])
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} MB, {} vcores", self.memory_mb(), self.vcores())?;
        for (resource, amount) in self.0.iter().enumerate().skip(2).filter(|(_, amount)| **amount != 0) {
            write!(f, ", #{resource}: {amount}")?;
        }
        f.write_str(">")
    }
}
