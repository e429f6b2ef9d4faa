//! The process's cgroup lines and mounts.

#![no_main]

use membudget_fuzz::{check_host, deal, write};

static TREE: std::sync::Once = std::sync::Once::new();

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    TREE.call_once(|| {
        write("proc/meminfo", "MemTotal: 9000000 kB\nMemAvailable: 8000000 kB\n");
        write("proc/self/status", "VmSize: 9 kB\nVmData: 8 kB\n");
        for file in ["max", "current", "limit_in_bytes", "usage_in_bytes"] {
            write(&format!("c g/a/b/memory.{file}"), "4096000");
        }
    });
    deal(data, &["proc/self/cgroup", "proc/self/mountinfo"]);
    check_host();
});
