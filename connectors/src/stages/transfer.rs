//! Copying files between a stage and the rest of this machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use firndb::{Error, Result, code};
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

pub use super::local_path::local_path;
use super::{Location, StagedFile, confinement, whole_match};
use crate::errors::unsupported;

const NOT_COMPRESSED: &str = "NONE";
const GZIP: &str = "GZIP";

/// What PUT did with a file.
pub struct Upload {
    /// The local file's name.
    pub source: String,
    /// The file's name in the stage.
    pub target: String,
    /// The local file's bytes.
    pub source_size: u64,
    /// How the local file is compressed, in Snowflake's word.
    pub source_compression: &'static str,
    /// How the staged file is compressed.
    pub target_compression: &'static str,
    /// The staged file's bytes. They are absent if the file was skipped, since the stage had a file of that name.
    pub target_size: Option<u64>,
}

fn failure(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::coded(code::EXECUTION, format!("Can't {verb} '{}': {error}", path.display()))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The files that a path means, whose last part may have `*` and `?`. As in a shell, they match no leading dot.
fn matches(path: &Path) -> Result<Vec<PathBuf>> {
    let (name, folder) = (file_name(path), path.parent().unwrap_or(path));
    let mut files = Vec::new();
    if path.is_file() {
        files.push(path.to_owned());
    } else if folder.to_string_lossy().contains(['*', '?']) && !folder.is_dir() {
        return Err(unsupported("a wildcard in the name of a folder"));
    } else if path.is_dir() {
        return Err(failure("upload", path)(io::Error::other("it is a folder; add /* for the files in it")));
    } else if folder.is_dir() {
        let pattern = whole_match(&regex::escape(&name).replace(r"\*", ".*").replace(r"\?", "."))?;
        for entry in fs::read_dir(folder).map_err(failure("list", folder))? {
            let file = entry.map_err(failure("list", folder))?.path();
            let name = file_name(&file);
            files.extend(
                (pattern.is_match(&name) && !name.starts_with('.') && file.is_file()).then_some(file),
            );
        }
    }
    if files.is_empty() {
        return Err(Error::coded(code::NOT_FOUND, format!("File doesn't exist: '{}'", path.display())));
    }
    files.sort();
    Ok(files)
}

fn compression(file: &Path) -> io::Result<&'static str> {
    let mut start = Vec::new();
    File::open(file)?.take(8).read_to_end(&mut start)?;
    Ok(match start[..] {
        [0x1f, 0x8b, ..] => GZIP,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => "ZSTD",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "BZIP2",
        [b'P', b'A', b'R', b'1', 0..=8 | 0x0e..=0x1f, ..] => "PARQUET",
        _ => NOT_COMPRESSED,
    })
}

fn gzipped(file: &Path) -> io::Result<NamedTempFile> {
    let mut encoder = GzEncoder::new(NamedTempFile::with_prefix("firn-")?, flate2::Compression::default());
    io::copy(&mut File::open(file)?, &mut encoder)?;
    encoder.finish()
}

/// Copies the files into the folder that the location's prefix names.
pub fn put(location: &Location, files: &Path, compress: bool, overwrite: bool) -> Result<Vec<Upload>> {
    let upload = |file: &PathBuf| {
        let source_compression = compression(file).map_err(failure("read", file))?;
        let (source, compress) = (file_name(file), compress && source_compression == NOT_COMPRESSED);
        let target = if compress { format!("{source}.gz") } else { source.clone() };
        let path = location.in_folder(&target);
        let target_size = if !overwrite && location.find(&path)?.is_some() {
            None
        } else {
            let copy = compress.then(|| gzipped(file)).transpose().map_err(failure("compress", file))?;
            match location.put(&path, copy.as_ref().map_or(file, |copy| copy.path()), overwrite) {
                Err(error) if error.class() == Some(code::ALREADY_EXISTS) => None,
                staged => Some(staged?.size),
            }
        };
        let source_size = fs::metadata(file).map_err(failure("read", file))?.len();
        let target_compression = if compress { GZIP } else { source_compression };
        Ok(Upload { source, target, source_size, source_compression, target_compression, target_size })
    };
    let check = |path: &Path| confinement::check(location.stage().snapshot(), path);
    check(files)?;
    let files = matches(files)?;
    // A wildcard may match a link that leads elsewhere.
    files.iter().try_for_each(|file| check(file))?;
    files.iter().map(upload).collect()
}

/// Copies the files into one folder, under the last parts of their paths.
pub fn get(location: &Location, files: &[StagedFile], folder: &Path) -> Result<()> {
    confinement::check(location.stage().snapshot(), folder)?;
    let mut by_name = BTreeMap::new();
    for file in files {
        if let Some(other) = by_name.insert(file_name(file.path.as_ref()), file) {
            let message =
                format!("GET would give '{}' and '{}' one name: get them apart.", other.path, file.path);
            return Err(Error::coded(code::EXECUTION, message));
        }
    }
    fs::create_dir_all(folder).map_err(failure("create", folder))?;
    for (name, file) in by_name {
        let (draft, target) = (location.get(file, folder)?, folder.join(name));
        draft.persist(&target).map_err(io::Error::from).map_err(failure("download to", &target))?;
    }
    Ok(())
}
