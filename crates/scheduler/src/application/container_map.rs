//! An application's containers, by number.

use std::collections::BTreeSet;

use heddle_model::ContainerId;
use rustc_hash::FxHashMap;

use crate::table::ContainerIx;

const PAGE: i64 = 16;

/// Numbers are handed out in order, so pages of neighbours are dense. That keeps the whole map small enough to stay
/// in the processor's cache, which a map of single containers is not.
#[derive(Default)]
pub struct ContainerMap {
    /// By attempt, then by number over [`PAGE`].
    pages: FxHashMap<(i32, i64), Page>,
    order: BTreeSet<(i32, i64)>,
}

type Page = [Option<ContainerIx>; PAGE as usize];

fn locate(id: &ContainerId) -> ((i32, i64), usize) {
    ((id.attempt.number, id.number.div_euclid(PAGE)), id.number.rem_euclid(PAGE) as usize)
}

impl ContainerMap {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn get(&self, id: &ContainerId) -> Option<ContainerIx> {
        let (page, line) = locate(id);
        self.pages.get(&page)?[line]
    }

    pub fn insert(&mut self, id: &ContainerId, container: ContainerIx) {
        let (key, line) = locate(id);
        let page = self.pages.entry(key).or_insert_with(|| {
            self.order.insert(key);
            Page::default()
        });
        page[line] = Some(container);
    }

    pub fn remove(&mut self, id: &ContainerId) {
        let (key, line) = locate(id);
        let Some(page) = self.pages.get_mut(&key) else { return };
        page[line] = None;
        if page.iter().all(Option::is_none) {
            self.pages.remove(&key);
            self.order.remove(&key);
        }
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = ContainerIx> {
        self.order.iter().flat_map(|key| self.pages[key]).flatten()
    }

    pub fn after(&self, id: &ContainerId) -> impl Iterator<Item = ContainerIx> + use<'_> {
        let (first, line) = locate(id);
        let skipped = move |key| if key == first { line + 1 } else { 0 };
        self.order.range(first..).flat_map(move |&key| self.pages[&key].into_iter().skip(skipped(key))).flatten()
    }
}
