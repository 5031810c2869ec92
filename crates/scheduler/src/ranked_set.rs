//! Members in rank order, searchable by class.

use crate::class::Mask;
use crate::rank::Rank;

/// Where a member stands in a [`RankedSet`], if it has any class to offer. The member keeps this.
pub type Listing = Option<Rank>;

#[derive(Clone, Copy)]
pub struct Entry<M> {
    pub rank: Rank,
    pub member: M,
    classes: Mask,
}

struct Run<M> {
    entries: Vec<Entry<M>>,
    classes: Mask,
}

/// Sorted runs of bounded length. Most sets are one short run; in a long one, a search skips whole runs by their masks.
pub struct RankedSet<M> {
    runs: Vec<Run<M>>,
    classes: Mask,
}

const LONGEST_RUN: usize = 64;

impl<M: Copy> RankedSet<M> {
    /// The classes of all members.
    pub fn classes(&self) -> Mask {
        self.classes
    }

    /// The members that have one of the `open` classes, best first.
    pub fn having(&self, open: Mask) -> impl Iterator<Item = &Entry<M>> {
        let runs = self.runs.iter().filter(move |run| run.classes & open != 0);
        runs.flat_map(|run| &run.entries).filter(move |entry| entry.classes & open != 0)
    }

    pub fn first(&self, open: Mask) -> Option<&Entry<M>> {
        let run = self.runs.iter().find(|run| run.classes & open != 0)?;
        run.entries.iter().find(|entry| entry.classes & open != 0)
    }

    /// Moves a member from `old` to `rank`, or takes it out if it has no classes.
    #[must_use]
    pub fn relist(&mut self, member: M, old: Listing, rank: Rank, classes: Mask) -> Listing {
        let Some(old) = old else {
            return (classes != 0).then(|| self.insert(Entry { rank, member, classes }));
        };
        let (run, position) = self.locate(old);
        let entries = &mut self.runs[run].entries;
        if entries[position].classes == classes && old == rank {
            return Some(rank);
        }
        let lost = entries.remove(position).classes & !classes;
        if self.runs.len() > 1 || lost != 0 {
            self.tidy(run, lost);
        }
        (classes != 0).then(|| self.insert(Entry { rank, member, classes }))
    }

    fn locate(&self, rank: Rank) -> (usize, usize) {
        let run = self.runs[1..].partition_point(|run| run.entries[0].rank <= rank);
        (run, self.runs[run].entries.partition_point(|entry| entry.rank < rank))
    }

    fn insert(&mut self, entry: Entry<M>) -> Rank {
        if self.runs.is_empty() {
            self.runs.push(Run { entries: Vec::new(), classes: 0 });
        }
        let (index, position) = self.locate(entry.rank);
        let run = &mut self.runs[index];
        run.entries.insert(position, entry);
        run.classes |= entry.classes;
        self.classes |= entry.classes;
        if run.entries.len() > LONGEST_RUN {
            let mut second_half = Run { entries: run.entries.split_off(LONGEST_RUN / 2), classes: 0 };
            second_half.recount();
            run.recount();
            self.runs.insert(index + 1, second_half);
        }
        entry.rank
    }

    /// Restores the masks after a removal, and joins a run that has become short to its neighbour.
    fn tidy(&mut self, index: usize, lost: Mask) {
        self.runs[index].recount();
        let length = self.runs[index].entries.len();
        if self.runs.len() > 1 && length == 0 {
            self.runs.remove(index);
        } else if self.runs.get(index + 1).is_some_and(|next| length + next.entries.len() <= LONGEST_RUN / 2) {
            let next = self.runs.remove(index + 1);
            self.runs[index].entries.extend(next.entries);
            self.runs[index].classes |= next.classes;
        }
        let mut missing = lost;
        for run in &self.runs {
            missing &= !run.classes;
            if missing == 0 {
                return;
            }
        }
        self.classes &= !missing;
    }
}

impl<M> Run<M> {
    fn recount(&mut self) {
        self.classes = self.entries.iter().fold(0, |classes, entry| classes | entry.classes);
    }
}

impl<M> Default for RankedSet<M> {
    fn default() -> Self {
        Self { runs: Vec::new(), classes: 0 }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_a_sorted_map(changes in prop::collection::vec((0..300_u32, 0..50_i32, 0..12_u32), 1500)) {
            let mut set = RankedSet::default();
            let mut listings = [None; 300];
            let mut expected = BTreeMap::new();
            let removals = (0..300).map(|member| (member, 0, 0));
            for (member, priority, bit) in changes.into_iter().chain(removals) {
                let (rank, classes) = (Rank::first_come(priority, member), (1 << bit) >> 2);
                let listing = &mut listings[member as usize];
                expected.retain(|rank, _| Some(*rank) != *listing);
                *listing = set.relist(member, *listing, rank, classes);
                expected.extend(listing.map(|rank| (rank, (member, classes))));

                prop_assert_eq!(set.classes(), expected.values().fold(0, |all, (_, classes)| all | classes));
                let first = expected.values().find(|(_, classes)| classes & 0b1001 != 0).map(|(member, _)| *member);
                prop_assert_eq!(set.first(0b1001).map(|entry| entry.member), first);
            }
        }
    }
}
