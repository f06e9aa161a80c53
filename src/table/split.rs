//! Distributes requests by smooth weighted round robin.

use std::sync::{Arc, Mutex, PoisonError};

use super::Route;

pub struct Split {
    backends: Box<[(u32, Arc<Route>)]>,
    /// The credits are kept here because workers forget a route that is seldom used. Restarting the
    /// round for each request would send every request to the backend with the largest weight.
    by_worker: Box<[Credits]>,
}

/// How many requests each backend is owed. Only one worker takes each lock.
#[derive(Default)]
#[repr(align(64))]
struct Credits(Mutex<Vec<i64>>);

impl Split {
    pub(super) fn new(backends: Box<[(u32, Arc<Route>)]>, workers: usize) -> Self {
        let by_worker = (0..workers).map(|_| Credits::default()).collect();
        Self {
            backends,
            by_worker,
        }
    }

    pub fn backends(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.backends.iter().map(|(_, route)| route)
    }

    /// Yields each backend's route with its fraction of the traffic, from 0 to 1.
    pub fn fractions(&self) -> impl Iterator<Item = (f64, &Arc<Route>)> {
        let total: f64 = self
            .backends
            .iter()
            .map(|&(weight, _)| f64::from(weight))
            .sum();
        self.backends
            .iter()
            .map(move |(weight, route)| (f64::from(*weight) / total.max(1.0), route))
    }

    /// Returns `None` if every weight is zero.
    pub fn next(&self, worker: usize) -> Option<&Arc<Route>> {
        let credits = self.by_worker[worker].0.lock();
        let weights = self.backends.iter().map(|&(weight, _)| weight);
        let chosen = next_weighted(
            &mut credits.unwrap_or_else(PoisonError::into_inner),
            weights,
        )?;
        Some(&self.backends[chosen].1)
    }
}

fn next_weighted(
    credits: &mut Vec<i64>,
    weights: impl ExactSizeIterator<Item = u32>,
) -> Option<usize> {
    credits.resize(weights.len(), 0);
    let (mut total, mut most_owed) = (0, None);
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0) {
        total += i64::from(weight);
        credits[index] += i64::from(weight);
        if most_owed.is_none_or(|best| credits[index] > credits[best]) {
            most_owed = Some(index);
        }
    }
    credits[most_owed?] -= total;
    most_owed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_backend_stays_close_to_its_weight_and_is_exact_each_round() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut weights: Vec<u32> = (0..rng.usize(..6)).map(|_| rng.u32(..40)).collect();
            weights.push(1);
            let total: u32 = weights.iter().sum();
            let (mut credits, mut picks) = (Vec::new(), vec![0; weights.len()]);
            for turn in 1..=total {
                picks[next_weighted(&mut credits, weights.iter().copied()).unwrap()] += 1;
                for (&weight, &count) in weights.iter().zip(&picks) {
                    let due = f64::from(weight * turn) / f64::from(total);
                    assert!((f64::from(count) - due).abs() < 1.25, "seed {seed}");
                }
            }
            assert_eq!(picks, weights, "seed {seed}");
        }
        assert_eq!(next_weighted(&mut Vec::new(), [0, 0].into_iter()), None);
    }
}
