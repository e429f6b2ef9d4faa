//! `membudget host`.

use crate::support::command::{assert_shows, with};
use crate::support::machine::Machine;
use crate::support::stdout;

#[test]
fn host_explains_each_level_and_what_it_withheld() {
    let machine = Machine::new(64.0, 50.0);
    machine.member("0::/job/step").v2("job/step", &[]);
    machine.v2(
        "job",
        &[("memory.max", 8.0), ("memory.current", 7.0), ("inactive_file", 6.0), ("file_dirty", 2.0)],
    );
    assert_shows(
        &stdout(with("host --ranks 2 --reserve 1GiB --root").arg(machine.0.path())),
        &[
            "4.99 GiB can be allocated",
            "Each of 2 ranks can take 1.99 GiB",
            "8.00 GiB 7.00 GiB 4.00 GiB 5.00 GiB the limit on cgroup /job <- binds",
            "none cgroup /job/step",
            "At best it is 6.99 GiB",
            "2.00 GiB of dirty pages",
        ],
    );
}
