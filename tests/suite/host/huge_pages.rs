//! What `MAP_HUGETLB` can take.

use crate::support::machine::Machine;
use crate::support::{GIB, MIB};

/// 8 GiB of free huge pages, of which 1 GiB is reserved, with the process in `pod/app`.
fn machine() -> Machine {
    let machine = Machine::new(64.0, 50.0);
    machine.append("proc/meminfo", "HugePages_Free: 4096\nHugePages_Rsvd: 512\nHugepagesize: 2048 kB\n");
    machine.member("0::/pod/app").v2("pod", &[]).v2("pod/app", &[]);
    machine
}

fn room(machine: &Machine) -> Option<u64> {
    machine.read().huge_page_headroom_bytes
}

#[test]
fn unreserved_pages_are_a_pool_apart_from_the_headroom() {
    assert_eq!(machine().assert_room(50.0).huge_page_headroom_bytes, Some(7 * GIB));
    assert_eq!(room(&Machine::new(64.0, 50.0)), None);
}

#[test]
fn an_ancestors_limit_binds_and_reservations_count_against_it() {
    let rows = [("hugetlb.2MB.max", 4.0), ("hugetlb.2MB.current", 1.0), ("hugetlb.2MB.rsvd.current", 1.5)];
    assert_eq!(room(machine().v2("pod", &rows)), Some(2560 * MIB));
    assert_eq!(
        room(machine().v2("pod/app", &[("hugetlb.2MB.rsvd.max", 0.0), ("hugetlb.2MB.current", 0.0)])),
        Some(0)
    );
}

#[test]
fn v1_has_a_hierarchy_of_its_own_and_without_it_the_figure_is_unknown() {
    let machine = machine();
    assert_eq!(room(machine.member("3:hugetlb:/job\n0::/pod/app")), None);
    machine.mount("/", "/sys/fs/cgroup/h", "cgroup cgroup rw,hugetlb");
    machine.v1("h/job", &[("hugetlb.2MB.limit_in_bytes", 2.0), ("hugetlb.2MB.usage_in_bytes", 1.0)]);
    assert_eq!(room(&machine), Some(GIB));
}

#[test]
fn the_memory_limit_binds_only_where_the_mount_charges_it() {
    let machine = machine();
    assert_eq!(room(machine.v2("pod", &[("memory.max", 1.0)])), Some(7 * GIB));
    machine.mount("/", "/sys/fs/cgroup", "cgroup2 cgroup2 rw,memory_hugetlb_accounting");
    assert_eq!(room(&machine), Some(1020 * MIB));
}

#[test]
fn a_binding_leaves_only_its_nodes_pages() {
    let machine = machine();
    machine.nodes(&[(10.0, 10.0), (10.0, 10.0)], "0-1").file("proc/self/numa_maps", "0 bind:1\n");
    machine.append("sys/devices/system/node/node1/meminfo", "Node 1 HugePages_Free:  1024\n");
    assert_eq!(room(&machine), Some(GIB));
}
