//! The bounds on the process's total memory and file descriptors.

mod descriptors;
mod memory;

use rustix::process::{Resource, getrlimit, setrlimit};

/// These tests open more sockets than the usual soft limit allows.
fn raise_own_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}
