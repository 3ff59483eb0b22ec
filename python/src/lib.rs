//! `firndb._native`, which the Python package wraps. `firndb/_native.pyi` gives its types.

mod arrays;
mod capsules;
mod cluster;
mod database;
mod error;
mod guarded;
mod imported;
mod input;
mod interrupt;
mod json;
mod keys;
mod loose;
mod objects;
mod replay;
mod reports;
mod rows;
mod scanning;
mod scope;
mod selection;
mod session;
mod transfers;
mod values;
mod writes;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `firn` command, and gives its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| firndb_tools::run(arguments));
    (0..=u8::MAX).find(|number| ExitCode::from(*number) == status).unwrap_or(1)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<cluster::Driver>()?;
    module.add_class::<database::Clock>()?;
    module.add_class::<database::Handle>()?;
    module.add_class::<rows::Batch>()?;
    module.add_class::<rows::Reader>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<scope::Scope>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<transfers::Transfers>()?;
    module.add_function(wrap_pyfunction!(cluster::read_piece, module)?)?;
    module.add_function(wrap_pyfunction!(cluster::write_rows, module)?)?;
    module.add_function(wrap_pyfunction!(database::lock_descriptors, module)?)?;
    module.add_function(wrap_pyfunction!(reports::salvage, module)?)?;
    module.add_function(wrap_pyfunction!(reports::verify, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
