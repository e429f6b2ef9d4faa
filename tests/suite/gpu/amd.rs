//! AMD cards, from sysfs, through the C ABI.

use membudget::Warning::{AmdApu, NoContext};

use crate::support::MIB;
use crate::support::gpu::Rig;

/// Cards as (bus, free MiB, gfx target), in KFD's order.
fn with_cards(rig: Rig, cards: &[(u32, u64, u32)]) -> Rig {
    let nodes = "sys/class/kfd/kfd/topology/nodes";
    rig.machine.file(&format!("{nodes}/0/properties"), "cpu_cores_count 16\nsimd_count 0\n");
    for (at, (bus, free, target)) in cards.iter().enumerate() {
        let file = |name: &str, content: String| {
            rig.machine.file(&format!("sys/class/drm/card{bus}/device/{name}"), content)
        };
        file("uevent", format!("DRIVER=amdgpu\nPCI_SLOT_NAME=0000:{bus:02x}:00.0\n"));
        file("unique_id", format!("{bus:x}00ffee\n"));
        file("mem_info_vram_total", format!("{}\n", 8192 * MIB));
        file("mem_info_vram_used", format!("{}\n", (8192 - free) * MIB));
        let properties =
            format!("simd_count 64\ngfx_target_version {target}\nlocation_id {}\ndomain 0\n", bus << 8);
        rig.machine.file(&format!("{nodes}/{}/properties", at + 9), properties);
    }
    rig
}

fn amd_only(cards: &[(u32, u64, u32)]) -> Rig {
    with_cards(Rig::new("").set("DOUBLE_FAIL", "nvmlInit_v2=9"), cards)
}

/// ROCm/rocm-systems#7994
#[test]
fn sysfs_counts_the_graphics_use_that_hip_misses() {
    let answer = amd_only(&[(3, 5420, 110_000)]).run("current");
    assert_eq!((answer.assert_free(5420, &[]).number("source"), answer.text("pci")), (3, "0000:03:00.0"));
}

#[test]
fn ordinals_follow_kfd_then_rocr_then_hip() {
    let rig = amd_only(&[(12, 100, 110_000), (3, 200, 110_000), (7, 300, 110_000)]);
    for (variables, count, first) in [
        ("", 3, 100),
        ("ROCR_VISIBLE_DEVICES=GPU-700ffee,0", 2, 300),
        ("ROCR_VISIBLE_DEVICES=2,1 HIP_VISIBLE_DEVICES=1", 1, 200),
        ("CUDA_VISIBLE_DEVICES=2", 1, 300),
    ] {
        rig.machine.environ(variables);
        assert_eq!(rig.run("count ordinal:0").assert_free(first, &[]).number("count"), count, "{variables}");
    }
}

#[test]
fn beside_an_nvidia_card_only_an_id_reaches_it() {
    let rig = with_cards(Rig::new("id=a1 nvml=900"), &[(3, 5420, 110_000)]);
    rig.run("id:0000:03:00.0").assert_free(5420, &[]);
    rig.run("flags:1 id:GPU-300ffee").assert_free(5420, &[]);
    rig.run("ordinal:0").assert_free(900, &[NoContext]);
    rig.run("ordinal:1").assert_fails("MB_ERR_NO_DEVICE", "sees 1");
}

#[test]
fn an_apu_gets_a_warning() {
    amd_only(&[(3, 400, 110_501)]).run("current").assert_free(400, &[AmdApu]);
}

#[test]
fn a_counter_that_cannot_be_read_is_a_failure() {
    let rig = amd_only(&[(3, 400, 110_000)]);
    rig.machine.file("sys/class/drm/card3/device/mem_info_vram_used", "N/A\n");
    rig.run("current").assert_fails("MB_ERR_UNREADABLE", "mem_info_vram_used");
}

#[test]
fn a_partition_is_not_given_the_whole_cards_memory() {
    let rig = amd_only(&[(3, 8000, 90_402)]);
    rig.machine.file("sys/class/drm/card3/device/current_compute_partition", "SPX\n");
    rig.run("ordinal:0").assert_free(8000, &[]);
    rig.machine.file("sys/class/drm/card3/device/current_compute_partition", "CPX\n");
    rig.run("ordinal:0").assert_fails("MB_ERR_UNREADABLE", "partition");
}
