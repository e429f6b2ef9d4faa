//! The host call beside libuv's and sysinfo's. `benches/run` times them; with `figures` it prints
//! their answers for the kernel suite. `LIBUV` names libuv's shared library.

#[cfg(target_os = "linux")]
fn main() {
    use std::hint::black_box;
    use std::time::Instant;

    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

    const ROUNDS: usize = 101;
    const CALLS: u32 = 50;

    let path = std::env::var_os("LIBUV").expect("LIBUV is set, as benches/run does");
    // SAFETY: libuv's initialisers are harmless.
    let libuv = unsafe { libloading::Library::new(path) }.expect("libuv loads");
    // SAFETY: this is the prototype in uv.h.
    let uv = unsafe { libuv.get::<extern "C" fn() -> u64>("uv_get_available_memory") }.expect("libuv has it");
    let (mut system, pid) =
        (System::new().expect("sysinfo starts"), sysinfo::get_current_pid().expect("Linux has process ids"));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let process = system.process(pid).expect("this process exists");
    let host = || membudget::host_headroom(&Default::default()).expect("the host is readable");

    if std::env::args().any(|argument| argument == "figures") {
        println!("libuv {}", uv());
        // Without a cgroup limit, its users fall back on the machine's figure.
        let machine = || host().host_available_bytes;
        println!("sysinfo {}", process.cgroup_limits().map_or_else(machine, |limits| limits.free_memory));
        return;
    }

    let calls: [(&str, &dyn Fn() -> u64); 3] = [
        ("membudget host_headroom", &|| host().headroom_bytes),
        ("libuv uv_get_available_memory", &|| uv()),
        ("sysinfo Process::cgroup_limits", &|| {
            process.cgroup_limits().map_or(0, |limits| limits.free_memory)
        }),
    ];
    // Rounds take turns, so that a busy spell slows all three alike.
    let mut rounds = [[0.0; ROUNDS]; 3];
    for round in 0..ROUNDS {
        for ((_, call), times) in calls.iter().zip(&mut rounds) {
            let start = Instant::now();
            (0..CALLS).for_each(|_| _ = black_box(call()));
            times[round] = start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS);
        }
    }
    let medians = rounds.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    for ((name, _), median) in calls.iter().zip(medians) {
        println!("{name:<32} {median:>8.1} us  {:>5.2}x", median / medians[0]);
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("the peers are compared on Linux only");
    std::process::exit(2);
}
