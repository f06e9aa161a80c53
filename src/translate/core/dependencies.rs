use super::index::Index;
use super::secrets::Secrets;
use crate::api::ObjectKey;

/// Maps each object to the users that must be translated again when the object changes.
/// A Secret or ConfigMap is fetched for as long as it has a user.
pub(crate) struct Dependencies<U>(Index<ObjectKey, U>);

impl<U: Ord + Clone> Dependencies<U> {
    pub(crate) fn add(&mut self, user: &U, uses: &[ObjectKey], secrets: &mut Secrets) {
        for used in uses {
            self.0.insert(used.clone(), user.clone());
            used.kind.is_fetched().then(|| secrets.hold(used));
        }
    }

    pub(crate) fn remove(&mut self, user: &U, uses: &[ObjectKey], secrets: &mut Secrets) {
        for used in uses {
            self.0.remove(used.clone(), user.clone());
            used.kind.is_fetched().then(|| secrets.release(used));
        }
    }

    pub(crate) fn users(&self, used: &ObjectKey) -> impl Iterator<Item = &U> + use<'_, U> {
        self.0.get(used)
    }
}

impl<U> Default for Dependencies<U> {
    fn default() -> Self {
        Self(Index::default())
    }
}
