//! Puts the native module of this build into the package, where pytest finds it.
//!
//! maturin would build every dependency again, with other features.
#![cfg(test)]

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;
use std::process::Command;

#[test]
fn python_imports_the_module_of_this_build() {
    let built =
        std::env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}firndb_native{DLL_SUFFIX}"));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let link = folder.join("firndb/_native.abi3.so");
    let _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(built, link).unwrap();

    let script = "import firndb; print(firndb.__version__)";
    let output = Command::new("python3").args(["-c", script]).current_dir(folder).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), env!("CARGO_PKG_VERSION"));
}
