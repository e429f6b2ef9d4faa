//! The AMD and Intel back ends without a `root`, against tests/doubles/drm.c.

use crate::support::command::{answer, with};
use crate::support::{GIB, MIB};

#[test]
fn each_card_is_read_from_sysfs_or_its_ioctl() {
    let rig = super::amd::apu(110_501, (512, 100), (1024, 1000), 1024);
    for (bus, driver) in [(4, "xe"), (5, "i915")] {
        super::intel::add_card(&rig, bus, driver, &[]);
    }
    rig.stage.build_with("tests/doubles/drm.c", &["-shared", "-fPIC"]);
    let mut command = rig.with_drivers(with("gpu"));
    command.env("LD_PRELOAD", rig.stage.0.join("drm")).env("DOUBLE_ROOT", rig.machine.0.path());
    let gpus = answer(&mut command);
    assert_eq!([0, 1, 2].map(|at| gpus[at]["free_bytes"].clone()), [24 * MIB, 7 * GIB, 7 * GIB]);
}
