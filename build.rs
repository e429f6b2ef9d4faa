//! Generates the C header into `OUT_DIR`, and sets how the C library is linked.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    #[cfg(feature = "ffi")]
    {
        generate_header();
        link();
        choose_allocator();
    }
}

#[cfg(feature = "ffi")]
fn generate_header() {
    const MB_OK: &str = "\
// <windows.h> has this name too, also as 0, and may come before or after.
#if !defined(MB_OK) && defined(_MSC_VER)
#define MB_OK 0x00000000L
#elif !defined(MB_OK)
#define MB_OK 0
#endif
";
    println!("cargo:rerun-if-changed=cbindgen.toml");
    println!("cargo:rerun-if-changed=src/ffi");
    let mut config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    // Set here because the Python build feeds the same file to cffi, which has no preprocessor.
    config.cpp_compat = true;
    config.include_guard = Some("MEMBUDGET_H".into());
    config.sys_includes = vec!["stdint.h".into()];
    // In reading order.
    let topics = ["status", "host", "gpu", "layer", "kv", "model"];
    let builder = topics
        .iter()
        .fold(cbindgen::Builder::new(), |all, topic| all.with_src(format!("src/ffi/{topic}.rs")));
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut header = Vec::new();
    builder.with_config(config).generate().expect("src/ffi is valid").write(&mut header);
    let header = String::from_utf8_lossy(&header).replace("#define MB_OK 0\n", MB_OK);
    std::fs::write(out.join("membudget.h"), header).expect("OUT_DIR is writable");
}

/// Plain `rustc-link-arg`, because the `-cdylib` form would stamp dependents too.
#[cfg(feature = "ffi")]
fn link() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => {
            println!("cargo:rustc-link-arg=-Wl,-soname,libmembudget.so.1");
            // A thread that has called in may run our destructors after `dlclose`.
            println!("cargo:rustc-link-arg=-Wl,-z,nodelete");
        }
        Ok("macos") => println!("cargo:rustc-link-arg=-Wl,-install_name,@rpath/libmembudget.1.dylib"),
        _ => {}
    }
}

/// The C library needs an allocator of its own to survive a failing `malloc`, and a Rust program that
/// depends on this crate must keep its own. One run of rustc makes both, so no feature can tell them
/// apart. But cargo names a file from the root of the build, so this path is bare only in our own.
#[cfg(feature = "ffi")]
fn choose_allocator() {
    if std::path::Path::new(file!()).components().count() == 1
        && option_env!("CARGO_PRIMARY_PACKAGE").is_some()
    {
        println!("cargo:rustc-cfg=membudget_own_allocator");
    }
}
