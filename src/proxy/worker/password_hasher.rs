//! Checks passwords against their hashes. Slow hashes run off the worker thread, and correct
//! passwords are remembered.

use std::cell::RefCell;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, digest};
use sha_crypt::{PasswordVerifier, ShaCrypt};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::hash_queue::HashQueue;
use super::md5_crypt;
use super::password_cache::{Key, PasswordCache};
use crate::model::{Origin, PasswordHash};
use crate::proxy::error::failure::Failure;

const MAX_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct PasswordHasher {
    queue: HashQueue,
    accepted: RefCell<PasswordCache>,
}

impl PasswordHasher {
    pub(crate) fn new() -> Self {
        Self {
            queue: HashQueue::default(),
            accepted: RefCell::default(),
        }
    }

    /// The work counts against the share of `route`.
    pub(crate) async fn matches(
        &self,
        route: &Origin,
        hash: &PasswordHash,
        password: &[u8],
    ) -> Result<bool, Failure> {
        let (PasswordHash::Md5Crypt(text)
        | PasswordHash::ShaCrypt(text)
        | PasswordHash::Bcrypt(text)) = hash
        else {
            return Ok(verify(hash, password));
        };
        let key = Key::new(text, password);
        if self.accepted.borrow().contains(&route.namespace, &key) {
            return Ok(true);
        }
        let Ok(Ok(turn)) = timeout(MAX_WAIT, self.queue.join(route)).await else {
            return Err(Failure::TooManyPasswords);
        };
        // A page's first requests arrive together, so another request may have verified the
        // password.
        if self.accepted.borrow().contains(&route.namespace, &key) {
            return Ok(true);
        }
        let (hash, password) = (hash.clone(), password.to_vec());
        let Ok((true, _turn)) = spawn_blocking(move || (verify(&hash, &password), turn)).await
        else {
            return Ok(false);
        };
        self.accepted.borrow_mut().insert(&route.namespace, key);
        Ok(true)
    }
}

fn verify(hash: &PasswordHash, password: &[u8]) -> bool {
    match hash {
        PasswordHash::Plain(own) => constant_time_eq(own.as_bytes(), password),
        PasswordHash::Sha1(bytes) => {
            (bytes.split_at_checked(SHA1.output_len)).is_some_and(|(sum, salt)| {
                constant_time_eq(sum, digest(&SHA1, &[password, salt].concat()))
            })
        }
        PasswordHash::Md5Crypt(text) => md5_crypt::rehash(text, password)
            .is_some_and(|rehash| constant_time_eq(rehash, text.as_bytes())),
        PasswordHash::ShaCrypt(text) => ShaCrypt::default()
            .verify_password(password, &**text)
            .is_ok(),
        PasswordHash::Bcrypt(text) => bcrypt::verify(password, text).unwrap_or(false),
        PasswordHash::Digest(_) => false,
    }
}

pub(crate) fn constant_time_eq(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    verify_slices_are_equal(a.as_ref(), b.as_ref()).is_ok()
}
