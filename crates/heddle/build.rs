//! Lays a release binary out so that a NodeManager, of which every host has one, keeps little of it in memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const ORDER: &str = "code-order.ld";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={ORDER}");
    if variable("PROFILE") != "release" {
        return Ok(());
    }
    let order = format!("-T{}/{ORDER}", variable("CARGO_MANIFEST_DIR"));
    // Packed relocations are a hundredth of the usual table, which is read whole at each start.
    for argument in [&order, "-Wl,-z,pack-relative-relocs"] {
        if works(argument, &PathBuf::from(variable("OUT_DIR")))? {
            println!("cargo::rustc-link-arg-bins={argument}");
        } else {
            println!("cargo::warning=cannot link with {argument}, so the NodeManager will take more memory");
        }
    }
    Ok(())
}

/// Not every linker takes these arguments, and a C library before glibc 2.36 cannot load packed relocations.
fn works(argument: &str, dir: &Path) -> io::Result<bool> {
    fs::write(dir.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(dir.join("probe.rs")).arg("--out-dir").arg(dir).args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let is_built = rustc.arg(format!("-Clink-arg={argument}")).output()?.status.success();
    Ok(is_built && Command::new(dir.join("probe")).output().is_ok_and(|run| run.status.success()))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
