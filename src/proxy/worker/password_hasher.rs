//! Checks passwords against their hashes. Slow hashes run off the worker thread, and correct
//! passwords are remembered.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, digest};
use foldhash::HashSet;
use sha_crypt::{PasswordVerifier, ShaCrypt};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::md5_crypt;
use super::quota::Quota;
use crate::model::PasswordHash;
use crate::proxy::error::failure::Failure;

/// These three limits apply to each worker. A worker computes one hash at a time.
const MAX_WAITING: usize = 64;
const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_CACHED: usize = 4096;

pub(crate) struct PasswordHasher {
    turn: Arc<Semaphore>,
    waiting: Quota,
    /// SHA-256 digests, each of a hash together with its correct password.
    accepted: RefCell<HashSet<Vec<u8>>>,
}

impl PasswordHasher {
    pub(crate) fn new() -> Self {
        Self {
            turn: Semaphore::new(1).into(),
            waiting: Quota::new(MAX_WAITING),
            accepted: RefCell::default(),
        }
    }

    pub(crate) async fn matches(
        &self,
        hash: &PasswordHash,
        password: &[u8],
    ) -> Result<bool, Failure> {
        let (PasswordHash::Md5Crypt(text)
        | PasswordHash::ShaCrypt(text)
        | PasswordHash::Bcrypt(text)) = hash
        else {
            return Ok(verify(hash, password));
        };
        let key = digest(&SHA256, &[text.as_bytes(), b"\n", password].concat())
            .as_ref()
            .to_vec();
        if self.accepted.borrow().contains(&key) {
            return Ok(true);
        }
        let _waiting = self.waiting.take(1).ok_or(Failure::TooManyPasswords)?;
        let turn = timeout(MAX_WAIT, self.turn.clone().acquire_owned())
            .await
            .map_err(|_| Failure::TooManyPasswords)?;
        // A page's first requests arrive together, so another request may have verified the
        // password.
        if self.accepted.borrow().contains(&key) {
            return Ok(true);
        }
        let (hash, password) = (hash.clone(), password.to_vec());
        let Ok((true, _turn)) = spawn_blocking(move || (verify(&hash, &password), turn)).await
        else {
            return Ok(false);
        };
        let mut accepted = self.accepted.borrow_mut();
        if accepted.len() >= MAX_CACHED {
            accepted.clear();
        }
        accepted.insert(key);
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
