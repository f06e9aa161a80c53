//! Decides whose password is hashed next. Namespaces share the time equally, and the routes of a
//! namespace take turns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::model::{Name, Origin};

/// A hash cannot be interrupted, and may take seconds. A namespace runs one hash at a time, so its
/// hashes always leave a thread for the other namespaces.
const MAX_RUNNING: usize = 2;
const MAX_WAITING: usize = 128;

/// One worker's queue. It has a lock because a turn may end on the thread that hashes.
#[derive(Clone, Default)]
pub(super) struct HashQueue(Arc<Mutex<Namespaces>>);

/// The right to compute one hash. Dropping it starts the next turn.
pub(super) struct Turn {
    queue: HashQueue,
    namespace: Name,
    started: Instant,
}

/// The namespaces that have a waiting or running hash, in order of arrival.
#[derive(Default)]
struct Namespaces(Vec<Namespace>);

struct Namespace {
    name: Name,
    used: Duration,
    is_running: bool,
    /// The first route has the next turn.
    routes: VecDeque<(Origin, VecDeque<Waiter>)>,
}

type Waiter = oneshot::Sender<Turn>;

impl HashQueue {
    /// The receiver fails if the queue is full and this route has the largest part of it.
    pub(super) fn join(&self, route: &Origin) -> oneshot::Receiver<Turn> {
        let (waiter, turn) = oneshot::channel();
        self.0.lock().add(route, waiter);
        self.start_turns();
        turn
    }

    fn start_turns(&self) {
        loop {
            // The lock must be free during the send, which drops the turn if the client has left.
            let next = self.0.lock().take_next();
            let Some((namespace, waiter)) = next else {
                return;
            };
            let _ = waiter.send(Turn {
                queue: self.clone(),
                namespace,
                started: Instant::now(),
            });
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let time = self.started.elapsed();
        self.queue.0.lock().end_turn(&self.namespace, time);
        self.queue.start_turns();
    }
}

impl Namespaces {
    fn add(&mut self, route: &Origin, waiter: Waiter) {
        self.prune();
        let known = self.0.iter().position(|one| one.name == route.namespace);
        let index = known.unwrap_or_else(|| {
            // A namespace saves up no time while it is idle.
            let used = self.0.iter().map(|one| one.used).min();
            self.0.push(Namespace {
                name: route.namespace.clone(),
                used: used.unwrap_or_default(),
                is_running: false,
                routes: VecDeque::new(),
            });
            self.0.len() - 1
        });
        let routes = &mut self.0[index].routes;
        match routes.iter_mut().find(|(known, _)| known == route) {
            Some((_, waiters)) => waiters.push_back(waiter),
            None => routes.push_back((route.clone(), [waiter].into())),
        }
        if self.0.iter().map(Namespace::waiting).sum::<usize>() > MAX_WAITING {
            self.refuse_one();
        }
    }

    /// Refuses the newest check of the busiest route in the busiest namespace.
    fn refuse_one(&mut self) -> Option<Waiter> {
        let routes = &mut self.0.iter_mut().max_by_key(|one| one.waiting())?.routes;
        let (_, waiters) = routes.iter_mut().max_by_key(|(_, waiters)| waiters.len())?;
        waiters.pop_back()
    }

    fn take_next(&mut self) -> Option<(Name, Waiter)> {
        if self.0.iter().filter(|one| one.is_running).count() >= MAX_RUNNING {
            return None;
        }
        self.prune();
        let waiting = self.0.iter_mut().filter(|one| !one.is_running);
        let namespace = waiting.min_by_key(|one| one.used)?;
        let waiter = namespace.routes.front_mut()?.1.pop_front()?;
        namespace.routes.rotate_left(1);
        namespace.is_running = true;
        Some((namespace.name.clone(), waiter))
    }

    fn end_turn(&mut self, name: &Name, time: Duration) {
        if let Some(namespace) = self.0.iter_mut().find(|one| one.name == *name) {
            namespace.is_running = false;
            namespace.used += time;
        }
    }

    /// Removes the checks whose clients have left, and the routes and namespaces that have none.
    fn prune(&mut self) {
        self.0.retain_mut(|namespace| {
            namespace.routes.retain_mut(|(_, waiters)| {
                waiters.retain(|waiter| !waiter.is_closed());
                !waiters.is_empty()
            });
            namespace.is_running || !namespace.routes.is_empty()
        });
    }
}

impl Namespace {
    fn waiting(&self) -> usize {
        self.routes.iter().map(|(_, waiters)| waiters.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    fn join(
        queue: &HashQueue,
        namespace: &str,
        name: &str,
        count: usize,
    ) -> Vec<oneshot::Receiver<Turn>> {
        let route = Origin {
            kind: "Ingress",
            namespace: namespace.into(),
            name: name.into(),
        };
        (0..count).map(|_| queue.join(&route)).collect()
    }

    fn refused(checks: &mut [oneshot::Receiver<Turn>]) -> usize {
        let errors = checks.iter_mut().filter_map(|check| check.try_recv().err());
        errors
            .filter(|error| *error == TryRecvError::Closed)
            .count()
    }

    #[test]
    fn a_full_queue_is_shared_by_namespace_and_then_by_route() {
        let queue = HashQueue::default();
        let _running = [join(&queue, "x", "x", 1), join(&queue, "y", "y", 1)];
        let mut checks = [("a", "one"), ("a", "two"), ("b", "one")]
            .map(|(namespace, name)| join(&queue, namespace, name, 200));
        let kept = checks.each_mut().map(|checks| 200 - refused(checks));
        assert_eq!(kept, [32, 32, 64]);
    }

    #[test]
    fn the_routes_of_a_namespace_take_turns() {
        let queue = HashQueue::default();
        let (mut busy, mut quiet) = (join(&queue, "a", "busy", 50), join(&queue, "a", "quiet", 1));
        assert!(quiet[0].is_empty());
        drop(busy[0].try_recv().unwrap());
        drop(busy[1].try_recv().unwrap());
        let _turn = quiet[0].try_recv().unwrap();
        assert!(busy[2].is_empty());
    }

    #[test]
    fn a_namespace_with_slow_hashes_gets_fewer_turns() {
        let queue = HashQueue::default();
        let (_running, mut slow) = (join(&queue, "x", "x", 1), join(&queue, "slow", "a", 2));
        let mut quick = join(&queue, "quick", "a", 10);
        let _turn = slow[0].try_recv().unwrap();
        (queue.0.lock()).end_turn(&"slow".into(), Duration::from_secs(3600));
        queue.start_turns();
        for check in &mut quick {
            assert!(slow[1].is_empty());
            drop(check.try_recv().unwrap());
        }
        assert!(slow[1].try_recv().is_ok());
    }

    #[test]
    fn clients_that_leave_free_their_places_and_turns() {
        let queue = HashQueue::default();
        drop(join(&queue, "a", "a", 200));
        assert!(join(&queue, "a", "a", 1)[0].try_recv().is_ok());
        assert!(queue.0.lock().0.is_empty());
    }
}
