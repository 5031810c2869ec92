//! Storage addressed by small typed indexes.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

pub trait Ix: Copy {
    fn new(slot: usize) -> Self;
    fn slot(self) -> usize;
}

macro_rules! indexes {
    ($($name:ident),*) => {$(
        /// Valid until its entry is removed, and reused afterwards. It counts from 1, so an `Option` of it is no larger.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            /// A dense number, for tables kept beside the scheduler's.
            pub fn slot(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl Ix for $name {
            fn new(slot: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(slot as u32))
            }

            fn slot(self) -> usize {
                $name::slot(self)
            }
        }
    )*};
}

indexes!(AppIx, AskIx, ContainerIx, HoldIx, NodeIx, PartitionIx, QueueIx, SlotIx, UserIx);

impl PartitionIx {
    pub const DEFAULT: Self = Self(NonZeroU32::MIN);
}

impl Default for PartitionIx {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl QueueIx {
    pub const ROOT: Self = Self(NonZeroU32::MIN);
}

/// A slab whose vacant slots are listed apart from the entries, so that an insertion need not wait to read its slot.
///
/// A large one grows and shrinks by chunks, as copying or freeing a million entries at once would make a long step.
pub struct Table<I, T> {
    first: Vec<Option<T>>,
    further: Vec<Vec<Option<T>>>,
    slots: usize,
    vacant: Vec<I>,
}

const CHUNK: usize = 4096;
const CHUNKS_FREED_AT_ONCE: usize = 16;
const STALE: &str = "an index outlived its entry";

impl<I: Ix, T> Table<I, T> {
    /// What the next insertion returns.
    pub fn next_index(&self) -> I {
        self.vacant.last().copied().unwrap_or_else(|| I::new(self.slots))
    }

    pub fn insert(&mut self, entry: T) -> I {
        let ix = self.vacant.pop().unwrap_or_else(|| self.add_slot());
        *self.slot_mut(ix) = Some(entry);
        ix
    }

    fn add_slot(&mut self) -> I {
        match (self.slots / CHUNK).checked_sub(1) {
            None => self.first.push(None),
            Some(chunk) if chunk < self.further.len() => {}
            Some(_) => self.further.push(std::iter::repeat_with(|| None).take(CHUNK).collect()),
        }
        self.slots += 1;
        I::new(self.slots - 1)
    }

    fn slot_mut(&mut self, ix: I) -> &mut Option<T> {
        let slot = ix.slot();
        if slot < self.first.len() { &mut self.first[slot] } else { &mut self.further[slot / CHUNK - 1][slot % CHUNK] }
    }

    pub fn remove(&mut self, ix: I) -> T {
        self.vacant.push(ix);
        self.slot_mut(ix).take().expect(STALE)
    }

    pub fn get(&self, ix: I) -> Option<&T> {
        let slot = ix.slot();
        self.first.get(slot).or_else(|| self.further.get((slot / CHUNK).checked_sub(1)?)?.get(slot % CHUNK))?.as_ref()
    }

    pub fn len(&self) -> usize {
        self.slots - self.vacant.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        let slots = self.first.iter().chain(self.further.iter().flatten()).enumerate();
        slots.filter_map(|(slot, entry)| Some((I::new(slot), entry.as_ref()?))).take(self.len())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.first.iter_mut().chain(self.further.iter_mut().flatten()).flatten()
    }

    /// A copy of the indexes, for loops that change the scheduler.
    pub fn indexes(&self) -> Vec<I> {
        self.indexes_where(|_| true)
    }

    pub fn indexes_where(&self, wanted: impl Fn(&T) -> bool) -> Vec<I> {
        self.iter().filter(|(_, entry)| wanted(entry)).map(|(ix, _)| ix).collect()
    }

    /// Returns some of the memory of a past peak, once nothing is left of it.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            (self.first, self.slots, self.vacant) = Default::default();
            self.further.truncate(self.further.len().saturating_sub(CHUNKS_FREED_AT_ONCE));
        }
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { first: Vec::new(), further: Vec::new(), slots: 0, vacant: Vec::new() }
    }
}

impl<I: Ix, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, ix: I) -> &T {
        self.get(ix).expect(STALE)
    }
}

impl<I: Ix, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, ix: I) -> &mut T {
        self.slot_mut(ix).as_mut().expect(STALE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_keep_their_indexes_across_chunks_and_after_shrinking() {
        let mut table: Table<AppIx, usize> = Table::default();
        for count in [20 * CHUNK, 7 * CHUNK + 1] {
            let indexes: Vec<AppIx> = (0..count).map(|value| table.insert(value)).collect();
            assert!(table.iter().map(|(ix, &value)| (ix, value)).eq(indexes.iter().copied().zip(0..)));
            assert!(indexes.into_iter().map(|ix| table.remove(ix)).eq(0..count));
            table.shrink();
            assert_eq!((table.len(), table.get(AppIx::new(CHUNK))), (0, None));
        }
    }
}
