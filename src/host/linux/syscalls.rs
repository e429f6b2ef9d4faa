//! What the live process can ask the kernel without opening a file.

pub(super) use os::{allowed_nodes, bound_nodes, page_bytes, rlimits};

#[cfg(target_os = "linux")]
mod os {
    use crate::host::linux::process::Rlimit;

    const MPOL_F_MEMS_ALLOWED: libc::c_ulong = 1 << 2;
    const MOST_NODES: usize = 1024;

    /// `RLIMIT_AS`, then `RLIMIT_DATA`.
    pub fn rlimits() -> [Rlimit; 2] {
        [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: `limit` is writable. The call fails only for a bad resource or pointer.
            unsafe { libc::getrlimit(resource, &mut limit) };
            [limit.rlim_cur, limit.rlim_max].map(|value| (value != libc::RLIM_INFINITY).then_some(value))
        })
    }

    pub fn page_bytes() -> u64 {
        // SAFETY: takes no pointer.
        unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs()
    }

    pub fn allowed_nodes() -> Option<Vec<u64>> {
        policy(MPOL_F_MEMS_ALLOWED).map(|(_, nodes)| nodes)
    }

    /// The calling thread's `MPOL_BIND` nodes, in order.
    pub fn bound_nodes() -> Option<Vec<u64>> {
        let (mode, mut nodes) = policy(0).filter(|(mode, _)| mode & 0xff == libc::MPOL_BIND)?;
        if mode & libc::MPOL_F_RELATIVE_NODES != 0 {
            let allowed = allowed_nodes()?;
            let nth = |n: &u64| allowed.get((*n as usize).checked_rem(allowed.len())?).copied();
            nodes = nodes.iter().filter_map(nth).collect();
            nodes.sort_unstable();
        }
        Some(nodes)
    }

    fn policy(flags: libc::c_ulong) -> Option<(libc::c_int, Vec<u64>)> {
        let (mut mode, mut mask): (libc::c_int, _) = (0, [0_u64; MOST_NODES / 64]);
        // SAFETY: `mode` is writable, and `mask` holds the `MOST_NODES` bits that we say it does.
        let status = unsafe {
            libc::syscall(
                libc::SYS_get_mempolicy,
                &raw mut mode,
                mask.as_mut_ptr(),
                MOST_NODES,
                0_usize,
                flags,
            )
        };
        let words = mask.into_iter().zip((0..).step_by(64)).filter(|(word, _)| *word != 0);
        let nodes = words.flat_map(|(word, first)| {
            (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| first + bit)
        });
        (status == 0).then(|| (mode, nodes.collect()))
    }
}

/// Other systems only replay captures, and a replay makes no system call.
#[cfg(not(target_os = "linux"))]
mod os {
    pub fn rlimits() -> [crate::host::linux::process::Rlimit; 2] {
        [[None; 2]; 2]
    }

    pub fn page_bytes() -> u64 {
        4096
    }

    pub fn allowed_nodes() -> Option<Vec<u64>> {
        None
    }

    pub fn bound_nodes() -> Option<Vec<u64>> {
        None
    }
}
