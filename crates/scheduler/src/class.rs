//! Classes: the sizes that are asked for in a partition, each as one bit.

use heddle_model::Resources;

/// A set of classes.
pub type Mask = u128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u8);

/// Masters have limits of their own, so they have classes of their own.
pub const MASTERS: Mask = u32::MAX as Mask;

impl Class {
    /// When the bits run out, further sizes share these. They never close: their asks are parked one by one.
    const OTHER_MASTERS: Self = Self(31);
    pub const OTHER: Self = Self(127);

    pub fn mask(self) -> Mask {
        1 << self.0
    }

    pub fn is_shared(self) -> bool {
        self == Self::OTHER || self == Self::OTHER_MASTERS
    }

    pub fn all_in(mut mask: Mask) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let class = (mask != 0).then(|| Self(mask.trailing_zeros() as u8))?;
            mask &= mask - 1;
            Some(class)
        })
    }
}

pub struct Classes {
    /// What must fit, and how many asks there are of it.
    members: Vec<(Resources, u32)>,
    live: Mask,
    /// Empty classes that may still be closed somewhere.
    retired: Mask,
}

impl Classes {
    pub fn join(&mut self, need: Resources, master: bool) -> Class {
        let (range, shared) = if master { (MASTERS, Class::OTHER_MASTERS) } else { (!MASTERS, Class::OTHER) };
        let range = range & !shared.mask();
        let known = Class::all_in((self.live | self.retired) & range).find(|&class| *self.need(class) == need);
        let Some(class) = known.or_else(|| Class::all_in(range & !self.live & !self.retired).next()) else {
            return shared;
        };
        let (class_need, asks) = &mut self.members[usize::from(class.0)];
        *class_need = need;
        *asks += 1;
        self.live |= class.mask();
        self.retired &= !class.mask();
        class
    }

    pub fn leave(&mut self, class: Class) {
        if class.is_shared() {
            return;
        }
        let (_, asks) = &mut self.members[usize::from(class.0)];
        *asks -= 1;
        if *asks == 0 {
            self.live &= !class.mask();
            self.retired |= class.mask();
        }
    }

    pub fn need(&self, class: Class) -> &Resources {
        &self.members[usize::from(class.0)].0
    }

    /// Frees the bits of empty classes, once no level has them closed. Returns those bits.
    pub fn recycle(&mut self) -> Mask {
        std::mem::take(&mut self.retired)
    }
}

impl Default for Classes {
    fn default() -> Self {
        Self { members: vec![(Resources::ZERO, 0); Mask::BITS as usize], live: 0, retired: 0 }
    }
}
