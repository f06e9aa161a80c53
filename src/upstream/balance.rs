//! Least-request balancing.

/// How many endpoints one choice compares at most.
const MAX_COMPARED: usize = 8;

/// Gives the requests in flight of the endpoint at an index, or `None` if the endpoint may not be
/// chosen in this role.
pub(super) type Load<'a> = &'a dyn Fn(usize, Role) -> Option<u32>;

#[derive(Clone, Copy)]
pub(super) enum Role {
    InTurn,
    /// The endpoint would take another endpoint's turn because it is less busy.
    Alternative,
}

/// Uses round robin while loads are equal, which spreads light traffic exactly.
pub(super) struct Balancer {
    turn: usize,
    random: fastrand::Rng,
}

impl Balancer {
    pub(super) fn new() -> Self {
        let mut random = fastrand::Rng::new();
        // A random start keeps workers and replicas from all starting on the same endpoint.
        Self {
            turn: random.u32(..) as usize,
            random,
        }
    }

    /// Chooses for a retry. A retry must not use up a turn, or the next request would go to the
    /// endpoint that has just failed.
    pub(super) fn choose_out_of_turn(&mut self, count: usize, load: Load<'_>) -> Option<usize> {
        let turn = std::mem::replace(&mut self.turn, self.random.usize(..));
        let chosen = self.choose(count, load);
        self.turn = turn;
        chosen
    }

    pub(super) fn choose(&mut self, count: usize, load: Load<'_>) -> Option<usize> {
        let usable_from = |start: usize, role| {
            (start..count)
                .chain(0..start)
                .filter_map(move |index| Some((load(index, role)?, index)))
        };
        let mut best = usable_from(self.turn.checked_rem(count)?, Role::InTurn).next()?;
        self.turn = best.1 + 1;
        if best.0 > 0 && count > 1 {
            // The start is random, so that a slow endpoint's traffic does not all go to its
            // neighbour.
            for alternative in
                usable_from(self.random.usize(..count), Role::Alternative).take(MAX_COMPARED)
            {
                if alternative.0 < best.0 {
                    best = alternative;
                }
            }
        }
        Some(best.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick_counts(loads: &[Option<u32>], choices: usize) -> Vec<usize> {
        let mut balancer = Balancer::new();
        let mut pick_counts = vec![0; loads.len()];
        for _ in 0..choices {
            pick_counts[balancer
                .choose(loads.len(), &|index, _| loads[index])
                .unwrap()] += 1;
        }
        pick_counts
    }

    #[test]
    fn equal_loads_take_turns() {
        assert_eq!(pick_counts(&[Some(0); 3], 300), [100; 3]);
        assert_eq!(pick_counts(&[Some(4); 20], 200), [10; 20]);
        assert_eq!(pick_counts(&[Some(0), None, Some(0)], 100), [50, 0, 50]);
    }

    #[test]
    fn the_least_loaded_wins() {
        assert_eq!(pick_counts(&[Some(3), Some(1), Some(2)], 30), [0, 30, 0]);
    }

    #[test]
    fn nothing_usable_is_no_choice() {
        assert_eq!(Balancer::new().choose(0, &|_, _| Some(0)), None);
        assert_eq!(Balancer::new().choose(2, &|_, _| None), None);
    }
}
