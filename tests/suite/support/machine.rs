//! Writes a Linux machine's files for a query's `root`. Sizes are GiB.

use membudget::{Error, HostInfo, HostQuery, host_headroom};

use super::{Folder, MIB, gib};

pub struct Machine(pub Folder);

pub const V1_UNLIMITED: &str = "9223372036854771712";

impl Machine {
    /// A cgroup v2 machine, with the process in the root group and half of what is available in cache.
    pub fn new(total: f64, available: f64) -> Self {
        let machine = Self(Folder::new());
        let half = available / 2.0;
        machine.meminfo(&[
            ("MemTotal", total),
            ("MemFree", half),
            ("MemAvailable", available),
            ("Cached", half),
            ("Inactive(file)", half),
        ]);
        machine.file(
            "proc/self/status",
            "Name:\tserver\nVmSize:\t 1048576 kB\nVmData:\t 524288 kB\nRssAnon:\t 262144 kB\n",
        );
        machine.file("sys/fs/cgroup/cgroup.controllers", "memory").member("0::/").mount(
            "/",
            "/sys/fs/cgroup",
            "cgroup2 cgroup2 rw",
        );
        machine
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        self.0.write(path, content);
        self
    }

    pub fn remove(&self, path: &str) -> &Self {
        std::fs::remove_file(self.0.join(path)).unwrap();
        self
    }

    pub fn append(&self, path: &str, more: &str) -> &Self {
        self.file(path, std::fs::read_to_string(self.0.join(path)).unwrap_or_default() + more)
    }

    /// A later row replaces an earlier one.
    pub fn meminfo(&self, rows: &[(&str, f64)]) -> &Self {
        self.append("proc/meminfo", &kilobyte_rows("", rows))
    }

    pub fn member(&self, lines: &str) -> &Self {
        self.file("proc/self/cgroup", format!("{lines}\n"))
    }

    pub fn mount(&self, root: &str, point: &str, kind: &str) -> &Self {
        self.append("proc/self/mountinfo", &format!("30 21 0:26 {root} {point} rw shared:4 - {kind}\n"))
    }

    pub fn environ(&self, variables: &str) -> &Self {
        self.file("proc/self/environ", variables.replace(' ', "\0"))
    }

    /// A v2 group. Rows with a dot are files, and the rest go in `memory.stat`. `file` defaults to the lists plus shmem.
    pub fn v2(&self, group: &str, rows: &[(&str, f64)]) -> &Self {
        let file = rows
            .iter()
            .filter(|(key, _)| key.ends_with("active_file") || *key == "shmem")
            .map(|row| row.1)
            .sum();
        let stat = format!("active_file 0\nfile {}\n", gib(file));
        self.group(
            group,
            &[("memory.max", "max"), ("memory.high", "max"), ("memory.current", "0"), ("memory.stat", &stat)],
            rows,
        )
    }

    /// A v1 group, whose own counters are zero as when its processes live in a child.
    pub fn v1(&self, group: &str, rows: &[(&str, f64)]) -> &Self {
        let stat = format!(
            "cache 0\ninactive_file 0\ntotal_active_file 0\nhierarchical_memory_limit {V1_UNLIMITED}\n"
        );
        self.group(
            group,
            &[
                ("memory.limit_in_bytes", V1_UNLIMITED),
                ("memory.usage_in_bytes", "0"),
                ("memory.stat", &stat),
            ],
            rows,
        )
    }

    fn group(&self, group: &str, defaults: &[(&str, &str)], rows: &[(&str, f64)]) -> &Self {
        let path = |name: &str| format!("sys/fs/cgroup/{group}/{name}");
        for (name, content) in defaults {
            self.file(&path(name), content);
        }
        for (key, size) in rows {
            match key.contains('.') {
                true => self.file(&path(key), format!("{}\n", gib(*size))),
                false => self.append(&path("memory.stat"), &format!("{key} {}\n", gib(*size))),
            };
        }
        self
    }

    /// Nodes as (free, cache), and those with normal memory.
    pub fn nodes(&self, nodes: &[(f64, f64)], normal: &str) -> &Self {
        let base = "sys/devices/system/node";
        for (n, &(free, cache)) in nodes.iter().enumerate() {
            let rows = [
                ("MemTotal", free + cache + 1.0),
                ("MemFree", free),
                ("Inactive(file)", cache),
                ("FilePages", cache),
            ];
            self.file(&format!("{base}/node{n}/meminfo"), kilobyte_rows(&format!("Node {n} "), &rows));
        }
        self.file(&format!("{base}/has_memory"), format!("0-{}\n", nodes.len() - 1));
        self.file(&format!("{base}/has_normal_memory"), normal)
    }

    pub fn ask(&self, mut query: HostQuery) -> Result<HostInfo, Error> {
        query.root = Some(self.0.path().into());
        host_headroom(&query)
    }

    pub fn try_read(&self) -> Result<HostInfo, Error> {
        self.ask(HostQuery::default())
    }

    #[track_caller]
    pub fn read(&self) -> HostInfo {
        self.try_read().unwrap()
    }

    #[track_caller]
    pub fn assert_room(&self, room: f64) -> HostInfo {
        let host = self.read();
        assert_allowance(host.headroom_bytes, room);
        host
    }
}

/// `bytes` is `room` GiB less the page-table allowance.
#[track_caller]
pub fn assert_allowance(bytes: u64, room: f64) {
    let expected = (gib(room) - gib(room) / 512).saturating_sub(MIB);
    assert!(
        bytes.abs_diff(expected) < 8192,
        "{} GiB, not {room} less the allowance",
        bytes as f64 / gib(1.0) as f64
    );
}

fn kilobyte_rows(prefix: &str, rows: &[(&str, f64)]) -> String {
    rows.iter().map(|(key, size)| format!("{prefix}{key}: {:>12} kB\n", gib(*size) >> 10)).collect()
}
