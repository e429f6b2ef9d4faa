//! Keeps a forked child out of drivers that another thread was inside at the fork.
//! That thread does not exist in the child, so any lock that it held is held for good.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result};

/// The process id, above the number of its calls in flight. One word, so that a fork sees both.
static STATE: AtomicU64 = AtomicU64::new(0);

pub(super) struct InDriver {
    /// What was set up under another id was set up by a parent.
    pub process: u32,
}

impl InDriver {
    pub fn enter() -> Result<Self> {
        let id = std::process::id();
        let process = u64::from(id);
        let next = |state: u64| match (state >> 32 == process, state as u32) {
            (true, _) => Some(state + 1),
            (false, 0) => Some(process << 32 | 1),
            (false, _) => None,
        };
        if STATE.fetch_update(Ordering::SeqCst, Ordering::SeqCst, next).is_err() {
            return Err(Error::unreadable(
                "this process was forked during a GPU call, so the drivers cannot be used in it",
            ));
        }
        Ok(Self { process: id })
    }
}

impl Drop for InDriver {
    fn drop(&mut self) {
        STATE.fetch_sub(1, Ordering::SeqCst);
    }
}
