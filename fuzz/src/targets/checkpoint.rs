//! A checkpoint's payload.

use firndb_format::log::Checkpoint;
use firndb_format::{DatabaseId, FileKind};

pub fn run(input: &[u8]) {
    let database = DatabaseId(0);
    let mut file = [&FileKind::Checkpoint.prefix()[..], &[0; 8], input].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    if let Ok(checkpoint) = Checkpoint::decode(&file, database) {
        assert_eq!(Checkpoint::decode(&checkpoint.encode(database).unwrap(), database).unwrap(), checkpoint);
    }
}
