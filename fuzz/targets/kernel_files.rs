//! meminfo, the memory controller's files, and the rest of what the host call reads.

#![no_main]

use membudget_fuzz::{check_host, deal, write};

#[rustfmt::skip]
const FILES: &[&str] = &[
    "proc/self/cgroup", "proc/meminfo", "proc/self/status", "proc/self/limits", "proc/self/environ",
    "proc/sys/vm/overcommit_memory", "proc/spl/kstat/zfs/arcstats", "proc/self/numa_maps",
    "sys/devices/system/node/has_memory", "sys/devices/system/node/has_normal_memory",
    "sys/devices/system/node/node0/meminfo", "sys/devices/system/cpu/online",
    "c/memory.max", "c/memory.high", "c/memory.current", "c/memory.stat",
    "c/memory.limit_in_bytes", "c/memory.usage_in_bytes", "c/memory.memsw.usage_in_bytes",
    "c/a/memory.min", "c/a/memory.current", "c/a/memory.stat",
    "c/b/memory.min", "c/b/memory.current", "c/b/memory.stat",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    write("proc/self/mountinfo", "1 0 0:1 / /c rw - cgroup2 x rw\n2 0 0:2 / /d rw - tmpfs x rw\n");
    if data.starts_with(b"1:") {
        write("proc/self/mountinfo", "1 0 0:1 / /c rw - cgroup x memory\n");
    }
    deal(data, FILES);
    check_host();
});
