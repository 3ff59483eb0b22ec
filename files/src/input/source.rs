//! Bytes that can be read more than once, and the format that they hold.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use super::error::{InputError, Result};
use super::stored::{Remote, Stored};

/// Counts the stored bytes that readers have got through.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    /// The bytes read so far, to set against the sum of [`Source::size`].
    pub fn bytes(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }
}

/// What a source's first bytes say that it is, once decompressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Parquet,
    ArrowFile,
    ArrowStream,
    Text,
}

/// A file to read.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    size: u64,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Local(PathBuf),
    Spool(Arc<TempPath>),
    Remote(Arc<Remote>),
}

impl Source {
    /// Opens a file. A pipe or a device is copied to a temporary file.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let open = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_dir() {
                Err(InputError::new("this is a folder; name the files in it"))
            } else if metadata.is_file() {
                Ok(Self { name: name.clone(), size: metadata.len(), place: Place::Local(path.to_owned()) })
            } else {
                Self::spool(&name, file)
            }
        };
        open().map_err(|error| error.in_file(&name))
    }

    /// Copies `bytes` to a temporary file, because a read may have to start over.
    pub fn spool(name: &str, mut bytes: impl Read) -> Result<Self> {
        let mut copy = || {
            let mut file = NamedTempFile::with_prefix("firn-")?;
            let size = io::copy(&mut bytes, file.as_file_mut())?;
            io::Result::Ok((file.into_temp_path(), size))
        };
        let (spool, size) = copy().map_err(|error| {
            InputError::new(format!("can't copy it to a temporary file: {error}")).in_file(name)
        })?;
        Ok(Self { name: name.to_owned(), size, place: Place::Spool(Arc::new(spool)) })
    }

    /// A file elsewhere, of which `fetch` gives exactly the range that is asked for.
    #[doc(hidden)]
    pub fn remote(
        name: &str,
        size: u64,
        fetch: impl Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let place = Place::Remote(Arc::new(Remote::new(size, Box::new(fetch))?));
        Ok(Self { name: name.to_owned(), size, place })
    }

    /// The same file under the name that messages are to use.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size as stored.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the name, less any `.gz` or `.zst`, ends in one of `extensions`.
    pub(super) fn is_named(&self, extensions: &[&str]) -> bool {
        let name = self.name.to_ascii_lowercase();
        let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
    }

    /// The bytes as stored, from their start.
    #[doc(hidden)]
    pub fn file(&self) -> io::Result<Stored> {
        Ok(match &self.place {
            Place::Local(path) => File::open(path)?.into(),
            Place::Spool(path) => File::open(&**path)?.into(),
            Place::Remote(file) => Stored::remote(file),
        })
    }

    /// Why a remote file's bytes couldn't be had, if they couldn't.
    pub(super) fn fetch_failure(&self) -> Option<InputError> {
        let Place::Remote(file) = &self.place else { return None };
        file.failure().map(|cause| InputError::unfetched(cause).in_file(&self.name))
    }

    /// A reader's error, or the failed fetch that lies behind it.
    pub(super) fn explain(&self, error: InputError) -> InputError {
        self.fetch_failure().unwrap_or_else(|| error.in_file(&self.name))
    }

    /// The content from its start, decompressed.
    pub(super) fn bytes(&self, progress: &Progress) -> Result<Box<dyn Read + Send>> {
        let stored = BufReader::new(Counted { file: self.file()?, progress: progress.clone() });
        Ok(match head(self.file()?)?[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            // A frame, or the skippable frame that parallel compressors put first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(stored)?)
            }
            _ => Box::new(stored),
        })
    }

    /// Finds the content. Formats that are read by seeking are decompressed to a temporary file.
    pub(super) fn identify(self) -> Result<(Self, Content)> {
        let start = head(self.bytes(&Progress::default())?)?;
        let refuse = |what| Err(InputError::new(what));
        let content = match start[..] {
            [b'P', b'A', b'R', b'1', 0..=8 | 0x0e..=0x1f, ..] => Content::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Content::ArrowFile,
            [0xff, 0xff, 0xff, 0xff, ..] => Content::ArrowStream,
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return refuse("this is a workbook or a zip archive; unpack it, or save the sheet as CSV");
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
                return refuse("only gzip and zstd are read; decompress it first");
            }
            _ if self.is_named(&["parquet", "arrow", "arrows", "feather"]) => {
                return refuse("it doesn't start as Parquet and Arrow files do; it is damaged or misnamed");
            }
            _ => Content::Text,
        };
        if matches!(content, Content::Parquet | Content::ArrowFile) && head(self.file()?)? != start {
            return Ok((Self::spool(&self.name, self.bytes(&Progress::default())?)?, content));
        }
        Ok((self, content))
    }
}

fn head(bytes: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    bytes.take(8).read_to_end(&mut head)?;
    Ok(head)
}

struct Counted {
    file: Stored,
    progress: Progress,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        self.progress.add(read as u64);
        Ok(read)
    }
}
