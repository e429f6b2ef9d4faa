//! The `*_VISIBLE_DEVICES` lists, MPS limits, device ids and Intel's answers, against the NVML double and sysfs.

#![no_main]

use membudget::{Device, GpuQuery};
use membudget_fuzz::{answer, write};

const NVIDIA: &str = "id=a1; id=a2 name=Other; id=b1 mig=1; id=c1 parent=2; id=c2 parent=2 slot=3";

static TREE: std::sync::Once = std::sync::Once::new();

libfuzzer_sys::fuzz_target!(|text: &str| {
    TREE.call_once(|| {
        for card in 0..3 {
            let file =
                |name, content: &str| write(&format!("sys/class/drm/card{card}/device/{name}"), content);
            file("mem_info_vram_total", "9000");
            file("mem_info_vram_used", "1000");
            file("unique_id", &format!("d{card}"));
            file("uevent", &format!("PCI_SLOT_NAME=0000:1{card}:00.0"));
        }
        write("sys/class/drm/renderD128/device/uevent", "DRIVER=xe\nPCI_SLOT_NAME=0000:20:00.0");
    });
    write("dev/dri/renderD128", text);
    let text = text.replace('\0', "");
    let mut parts = text.split('~');
    let [list, inner_list, id] = [(); 3].map(|()| parts.next().unwrap_or_default());
    write("proc/self/environ", format!("ROCR_VISIBLE_DEVICES={list}\0HIP_VISIBLE_DEVICES={inner_list}\0"));
    // SAFETY: the fuzzer calls from one thread.
    unsafe {
        std::env::set_var("DOUBLE_GPUS", if inner_list.is_empty() { NVIDIA } else { "" });
        std::env::set_var("CUDA_VISIBLE_DEVICES", list);
        std::env::set_var("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", id);
    }
    let mut query = GpuQuery::default();
    query.root = Some(".".into());
    if let Some(count) = answer(membudget::gpu_count(&query)) {
        query.device = Device::Ordinal(count);
        assert!(membudget::gpu_free(&query).is_err());
    }
    query.device = Device::Current;
    for device in answer(membudget::gpu_list(&query)).unwrap_or_default() {
        query.device = Device::Id(device.id);
        let failure = membudget::gpu_free(&query).err();
        assert!(failure.is_none_or(|error| error.kind() == membudget::ErrorKind::Unreadable));
    }
    query.device = if id.is_empty() { Device::Current } else { Device::Id(id.into()) };
    answer(membudget::gpu_free(&query));
});
