//! A whole database: its objects, and where its bytes are.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use firndb::{Holder, Holding};
use serde_json::{Value, json};

use super::objects;
use crate::commands::open_to_read;
use crate::commands::report::{Report, outline};

pub fn inspect(folder: &Path, report: &Report) -> Result<()> {
    let mut value = json!({"folder": folder.to_string_lossy()});
    // The sizes are taken before the database is opened, so that this process's lease doesn't count.
    let sizes = ["partitions", "indexes", "log", "checkpoints", "stages"].map(|name| {
        let path = folder.join(name);
        let (files, bytes) = size(&path).with_context(|| path.display().to_string())?;
        Ok(json!({"folder": name, "files": files, "bytes": bytes}))
    });
    let sizes = sizes.into_iter().collect::<Result<Vec<_>>>()?;
    let outcome = describe(folder, report, &mut value);
    if sizes.iter().all(|size| size["files"] == 0) && outcome.is_err() {
        return outcome;
    }
    value["disk"] = sizes.into();
    if report.is_json() {
        value["damage"] = outcome.as_ref().err().map(ToString::to_string).into();
    }
    report.print(&value, outline);
    outcome
}

/// Adds the database's facts to `value`. After an error, `value` keeps those that were read before it.
fn describe(folder: &Path, report: &Report, value: &mut Value) -> Result<()> {
    let database = open_to_read(folder)?;
    let snapshot = database.snapshot()?;
    if let Some(url) = database.bucket() {
        value["bucket"] = url.into();
    }
    value["commits"] = snapshot.commits().into();
    objects::list(&snapshot, report, value)?;
    let collection = database.vacuum_dry_run()?;
    value["collectable_bytes"] = collection.bytes_freed.into();
    value["partition_files"] = collection.kept.iter().map(holding).collect();
    Ok(())
}

fn holding(holding: &Holding) -> Value {
    let holder = match &holding.holder {
        Holder::Table => "the current version".to_owned(),
        Holder::Clone(clone) => format!("the clone {clone}"),
        Holder::Undrop => "undrop".to_owned(),
        Holder::TimeTravel => "time travel".to_owned(),
        Holder::Streams(names) => {
            names.iter().map(|name| format!("stream {name}")).collect::<Vec<_>>().join(", ")
        }
        _ => "a reader".to_owned(),
    };
    let table = holding.table.as_ref().map(ToString::to_string);
    json!({"table": table, "kept_for": holder, "files": holding.files, "bytes": holding.bytes})
}

/// The files and bytes under a path. A file that the collector removes meanwhile isn't counted.
fn size(path: &Path) -> io::Result<(u64, u64)> {
    let measured = fs::symlink_metadata(path).and_then(|about| {
        if !about.is_dir() {
            return Ok((1, about.len()));
        }
        let (mut files, mut bytes) = (0, 0);
        for entry in fs::read_dir(path)? {
            let (more_files, more_bytes) = size(&entry?.path())?;
            files += more_files;
            bytes += more_bytes;
        }
        Ok((files, bytes))
    });
    match measured {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((0, 0)),
        measured => measured,
    }
}
