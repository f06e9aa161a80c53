//! The process's use of its memory budget and of its file descriptors.

use std::sync::atomic::AtomicU64;

#[derive(Default)]
pub struct Resources {
    pub memory: Usage,
    pub descriptors: Usage,
}

#[derive(Default)]
pub struct Usage {
    pub used: AtomicU64,
    pub limit: AtomicU64,
}
