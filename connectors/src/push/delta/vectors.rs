//! Deletion vectors: the rows of a data file that no longer count.

use bytes::Bytes;
use firndb::{Error, Result};
use roaring::RoaringTreemap;

use super::actions::{Add, Vector, new_uuid, path_within, uuid_text};
use super::store::Store;

pub(super) const PREFIX: &str = "deletion_vector_";
const FILE_VERSION: u8 = 1;
/// Marks the portable form of a 64-bit Roaring bitmap.
const MAGIC: [u8; 4] = 1_681_511_377u32.to_le_bytes();
/// The length of a UUID in Z85.
const UUID_LETTERS: usize = 20;

/// The file that has the vector, unless it is inline or outside the table's folder.
pub(super) fn path(vector: &Vector) -> Option<String> {
    let text = Some(&vector.path_or_inline_dv).filter(|_| vector.storage_type == "u")?;
    let (folder, uuid) = text.split_at_checked(text.len().checked_sub(UUID_LETTERS)?)?;
    let name = format!("{PREFIX}{}.bin", uuid_text(z85::decode(uuid).ok()?.try_into().ok()?));
    if folder.is_empty() { Some(name) } else { path_within(&format!("{folder}/{name}")) }
}

pub(super) fn read(store: &Store, file: &Add) -> Result<RoaringTreemap> {
    let Some(vector) = &file.deletion_vector else { return Ok(RoaringTreemap::new()) };
    let bytes = match path(vector) {
        Some(path) => {
            let start = u64::from(vector.offset.unwrap_or(1)) + 4;
            let range = start..start + u64::from(vector.size_in_bytes) + 4;
            let framed =
                store.read_ranges(&path, &[range])?.and_then(|mut parts| parts.pop()).unwrap_or_default();
            let checked =
                framed.split_last_chunk().filter(|(it, sum)| crc32fast::hash(it).to_be_bytes() == **sum);
            checked.map(|(bytes, _)| bytes.to_vec())
        }
        None => z85::decode(&vector.path_or_inline_dv).ok().filter(|_| vector.storage_type == "i"),
    };
    let rows = bytes.and_then(|bytes| RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok());
    rows.filter(|rows| rows.len() == vector.cardinality).ok_or_else(|| {
        store.fault(&file.path, "its deletion vector is missing, damaged or outside the table's folder")
    })
}

/// A new file of vectors.
pub(super) struct VectorFile {
    uuid: [u8; 16],
    bytes: Vec<u8>,
}

impl VectorFile {
    pub fn new() -> Self {
        Self { uuid: new_uuid(), bytes: vec![FILE_VERSION] }
    }

    pub fn push(&mut self, rows: &RoaringTreemap) -> Result<Vector> {
        let mut bitmap = MAGIC.to_vec();
        rows.serialize_into(&mut bitmap).map_err(Error::external)?;
        let offset = i32::try_from(self.bytes.len()).map_err(Error::external)? as u32;
        let size_in_bytes = bitmap.len() as u32;
        self.bytes.extend(size_in_bytes.to_be_bytes());
        self.bytes.extend(&bitmap);
        self.bytes.extend(crc32fast::hash(&bitmap).to_be_bytes());
        Ok(Vector {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(self.uuid),
            offset: Some(offset),
            size_in_bytes,
            cardinality: rows.len(),
        })
    }

    /// Its path and its bytes, if it has any vector.
    pub fn finish(self) -> Option<(String, Bytes)> {
        (self.bytes.len() > 1).then(|| (format!("{PREFIX}{}.bin", uuid_text(self.uuid)), self.bytes.into()))
    }
}
