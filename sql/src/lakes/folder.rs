//! A table's folder, which none of its files may leave.

use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use super::{LakeFile, LakeFormat, layout::Layout, table_folder};
use crate::error::code;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct TableFolder {
    pub format: LakeFormat,
    /// What the user named: the folder, or a metadata file in it.
    pub location: PathBuf,
    /// Absolute, and without links.
    pub root: PathBuf,
}

impl TableFolder {
    pub fn open(format: LakeFormat, location: &Path) -> Result<Self> {
        let mut folder = Self { format, location: location.into(), root: PathBuf::new() };
        folder.root = table_folder(format, location).canonicalize().map_err(|error| folder.fault(error))?;
        Ok(folder)
    }

    pub fn fault(&self, cause: impl Display) -> Error {
        let (format, location) = (self.format, self.location.display());
        Error::new(code::EXECUTION, format!("Can't read the {format} table at {location}: {cause}"))
    }

    pub fn fault_in(&self, file: &str, cause: impl Display) -> Error {
        self.fault(format!("{file}: {cause}"))
    }

    pub fn unsupported(&self, feature: impl Display) -> Error {
        Error::unsupported(format!("{feature}, in the {} table at {}", self.format, self.location.display()))
    }

    pub fn outside(&self, file: &str) -> Error {
        self.fault(format!("{file} lies outside the table's folder"))
    }

    /// The way from the folder to `path`, if it only goes down.
    pub fn relative(&self, path: &Path) -> Option<String> {
        let parts = path.strip_prefix(&self.root).ok()?.components().map(|part| match part {
            Component::Normal(name) => name.to_str(),
            _ => None,
        });
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    }

    /// Where a file really is, once links are followed.
    pub fn locate(&self, relative: &str) -> Result<PathBuf> {
        let path = self.root.join(relative).canonicalize().map_err(|error| self.fault_in(relative, error))?;
        if path.starts_with(&self.root) { Ok(path) } else { Err(self.outside(relative)) }
    }

    pub fn read(&self, relative: &str) -> Result<Vec<u8>> {
        std::fs::read(self.locate(relative)?).map_err(|error| self.fault_in(relative, error))
    }

    /// Neither format ever changes a data file, so its path and size tell it from all others.
    pub fn data_file(&self, path: String, size: u64, layout: &Layout) -> Result<LakeFile> {
        let detail = layout.encode().map_err(|error| self.fault_in(&path, error))?;
        Ok(LakeFile { identity: format!("{size}:{path}"), path, size, detail })
    }
}

/// The name of an Iceberg metadata file, without its endings.
pub(super) fn metadata_stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"].iter().find_map(|end| name.strip_suffix(end))
}
