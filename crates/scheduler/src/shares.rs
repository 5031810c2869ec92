//! Dividing an amount by weight, within minimums and maximums.

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub weight: f64,
    pub min: i64,
    /// Wins over `min`.
    pub max: i64,
}

/// Each share is `weight × level`, clamped to its bounds, at the level where the shares add up to `total`.
///
/// A member of weight zero gets its minimum. The sum is linear between the levels at which a member meets a bound, so a
/// search over those levels takes `n log n` steps, whatever the weights are.
pub fn divide(total: i64, members: &[Member]) -> Vec<i64> {
    let members: Vec<Bounded> = members.iter().map(|member| Bounded::new(member, total)).collect();
    let mut levels: Vec<f64> = members.iter().flat_map(|member| [member.leaves_min, member.reaches_max]).collect();
    levels.sort_unstable_by(f64::total_cmp);
    let sum_at = |level: f64| members.iter().map(|member| member.share_at(level)).sum::<f64>();
    let affordable = levels.partition_point(|&level| sum_at(level) <= total as f64);
    let Some(&level) = levels[..affordable].last() else {
        return members.iter().map(|member| member.min as i64).collect();
    };

    let rising = |member: &Bounded| member.leaves_min <= level && level < member.reaches_max;
    let rising_weight: f64 = members.iter().filter(|member| rising(member)).map(|member| member.weight).sum();
    let left = total as f64 - sum_at(level);
    let share = |member: &Bounded| {
        let extra = if rising(member) { left * (member.weight / rising_weight) } else { 0.0 };
        (member.share_at(level) + extra + 1e-6).min(member.max) as i64
    };
    members.iter().map(share).collect()
}

struct Bounded {
    weight: f64,
    min: f64,
    max: f64,
    leaves_min: f64,
    reaches_max: f64,
}

impl Bounded {
    fn new(member: &Member, total: i64) -> Self {
        let min = member.min.min(member.max).max(0) as f64;
        if member.weight.is_nan() || member.weight <= 0.0 {
            return Self { weight: 0.0, min, max: min, leaves_min: 0.0, reaches_max: 0.0 };
        }
        // These bounds keep every level and sum finite.
        let weight = member.weight.clamp(1e-100, 1e100);
        let max = (member.max.min(total) as f64).max(min);
        Self { weight, min, max, leaves_min: min / weight, reaches_max: max / weight }
    }

    fn share_at(&self, level: f64) -> f64 {
        match level {
            level if level <= self.leaves_min => self.min,
            level if level >= self.reaches_max => self.max,
            level => self.weight * level,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Deals the units one at a time, each to the member that is furthest behind its weight.
    fn deal(total: i64, members: &[Member]) -> Vec<i64> {
        let mut shares: Vec<i64> = members.iter().map(|member| member.min.min(member.max)).collect();
        while shares.iter().sum::<i64>() < total {
            let level = |&i: &usize| (shares[i] + 1) as f64 / members[i].weight;
            let open = (0..members.len()).filter(|&i| members[i].weight > 0.0 && shares[i] < members[i].max);
            let Some(next) = open.min_by(|a, b| level(a).total_cmp(&level(b))) else { break };
            shares[next] += 1;
        }
        shares
    }

    fn members() -> impl Strategy<Value = Vec<Member>> {
        let weight = prop_oneof![Just(0.0), Just(1.0), Just(1e-38), Just(3e38), 0.001..1000.0];
        let min = prop_oneof![Just(0), 0..300_i64, Just(1_200_000_000)];
        let max = prop_oneof![Just(i64::MAX / 2), 0..600_i64];
        prop::collection::vec((weight, min, max).prop_map(|(weight, min, max)| Member { weight, min, max }), 0..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn shares_match_dealing_unit_by_unit(total in 0..1000_i64, members in members()) {
            let (shares, dealt) = (divide(total, &members), deal(total, &members));
            for (share, dealt) in shares.iter().zip(&dealt) {
                // Dealing also hands out the fractions that `divide` drops: less than one unit for each member.
                prop_assert!((0..=members.len() as i64).contains(&(dealt - share)), "{shares:?}, dealt {dealt:?}");
            }
        }
    }

    #[test]
    fn exact_shares_lose_nothing_to_rounding() {
        let members = [0.7, 0.1, 0.2].map(|weight| Member { weight, min: 0, max: i64::MAX });
        assert_eq!(divide(102_400, &members), [71_680, 10_240, 20_480]);
    }

    #[test]
    fn weights_of_zero_get_their_minimums() {
        let members = [0, 5].map(|min| Member { weight: 0.0, min, max: i64::MAX });
        assert_eq!(divide(100, &members), [0, 5]);
    }
}
