//! Intel's GPUs, from their drivers' answers as a capture holds them, through the C ABI.

use membudget::GpuLimit;

use crate::support::gpu::Rig;
use crate::support::{GIB, MIB};

/// A region's class, and its figures at offsets 8 and 16.
type Region = (u8, u64, u64);

pub fn add_card(rig: &Rig, bus: u32, driver: &str, regions: &[Region]) {
    let mut answer = vec![0; if driver == "xe" { 8 } else { 16 }];
    answer[0] = regions.len() as u8;
    for (class, total, second) in regions {
        answer.extend(
            [&[*class, 0, 0, 0, 0, 0, 0, 0][..], &total.to_le_bytes(), &second.to_le_bytes(), &[0; 64]]
                .concat(),
        );
    }
    let (node, uevent) =
        (format!("renderD{}", 128 + bus), format!("DRIVER={driver}\nPCI_SLOT_NAME=0000:{bus:02x}:00.0\n"));
    rig.machine.file(&format!("sys/class/drm/{node}/device/uevent"), uevent);
    rig.machine.0.write(&format!("dev/dri/{node}"), answer);
}

pub fn intel_only(driver: &str, regions: &[Region]) -> Rig {
    let rig = Rig::new("").set("DOUBLE_FAIL", "nvmlInit_v2=9");
    add_card(&rig, 3, driver, regions);
    rig
}

/// flightlessmango/MangoHud#1936
#[test]
fn xe_gives_what_is_used() {
    let answer = intel_only("xe", &[(0, 16 * GIB, 0), (1, 8_522_825_728, 32_079_872)]).run("current");
    answer.assert_free((8_522_825_728 - 32_079_872) / MIB, &[]);
    assert_eq!(["source", "vendor", "unified"].map(|key| answer.number(key)), [6, 0x8086, 0]);
}

/// oneapi-src/level-zero#133
#[test]
fn a_card_that_reads_as_exactly_empty_is_no_reading() {
    let (total, for_root) = (16_225_243_136, 10_125_414_400);
    intel_only("i915", &[(1, total, for_root)]).run("ordinal:0").assert_free(for_root / MIB, &[]);
    intel_only("i915", &[(1, total, total)]).run("current").assert_fails("MB_ERR_UNREADABLE", "CAP_PERFMON");
    intel_only("xe", &[(1, total, 0)]).run("current").assert_fails("MB_ERR_UNREADABLE", "CAP_PERFMON");
}

#[test]
fn a_gpu_without_vram_gets_the_smaller_of_its_pool_and_the_host() {
    assert_eq!(
        intel_only("xe", &[(0, 64 * GIB, GIB)]).run("current").assert_free(63 << 10, &[]).number("unified"),
        1
    );
    let answer = intel_only("i915", &[(0, 128 * GIB, 128 * GIB)]).run("current");
    answer.assert_free(118_346, &[]).assert_limited_by(GpuLimit::Host);
    // As from a kernel that is too old for the query.
    assert_eq!(intel_only("i915", &[]).run("current").assert_free(118_346, &[]).number("total"), 128 << 10);
}

#[test]
fn an_answer_that_is_cut_short_is_not_taken_for_an_integrated_gpu() {
    let rig = intel_only("xe", &[(0, 16 * GIB, 0), (1, 8 * GIB, GIB)]);
    let whole = std::fs::read(rig.machine.0.join("dev/dri/renderD131")).unwrap();
    rig.machine.0.write("dev/dri/renderD131", &whole[..120]);
    rig.run("current").assert_fails("MB_ERR_UNREADABLE", "memory regions");
}

#[test]
fn an_ordinal_among_several_is_never_guessed() {
    let rig = intel_only("xe", &[(1, 8 * GIB, GIB)]);
    add_card(&rig, 0, "i915", &[(0, GIB, GIB)]);
    rig.run("ordinal:0").assert_fails("MB_ERR_AMBIGUOUS", "PCI address");
    assert_eq!(
        rig.run("list id:0000:03:00.0").assert_free(7168, &[]).text("list"),
        "0000:00:00.0 0000:03:00.0"
    );
}
