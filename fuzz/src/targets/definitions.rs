//! A byte that picks a form, and then a definition in it: an envelope, the first release's text, a table's definition, or
//! the list of failed maintenance.

use std::collections::BTreeMap;

use firndb_format::log::{Definition, Failure, Object, TableDefinition};
use firndb_format::objects::{Envelope, Kind, hidden_tables, released};
use firndb_format::{ObjectId, Timestamp};

pub const ENVELOPE: u8 = 0;
/// The kind follows in a byte. Lines after the first are properties, as `key=value`.
pub const RELEASED: u8 = 1;
pub const RELEASED_RUN: u8 = 2;
pub const TABLE: u8 = 3;
pub const FAILURES: u8 = 4;

pub fn run(input: &[u8]) {
    decodes(input);
}

/// Runs the input, and says whether it decoded.
pub fn decodes(input: &[u8]) -> bool {
    let Some((form, bytes)) = input.split_first() else { return false };
    match (form % 5, bytes) {
        (ENVELOPE, [kind, version, references, fields @ ..]) => {
            let references = (0..references % 8).map(|id| ObjectId(id.into())).collect();
            let (kind, version, fields) = (Kind((*kind).into()), (*version).into(), fields.to_vec().into());
            Envelope { kind, version, references, fields }.to_json().is_ok()
        }
        (RELEASED, [kind, text @ ..]) => released_object(*kind, &String::from_utf8_lossy(text)),
        (RELEASED_RUN, text) => released_run(&String::from_utf8_lossy(text)),
        (TABLE, bytes) => TableDefinition::decode(bytes)
            .map(|table| assert_eq!(TableDefinition::decode(&table.encode()).unwrap(), table))
            .is_ok(),
        (FAILURES, bytes) => failures(bytes),
        _ => false,
    }
}

fn released_object(kind: u8, text: &str) -> bool {
    use Definition::*;
    let (text, properties) = text.split_once('\n').unwrap_or((text, ""));
    let properties: BTreeMap<_, _> = properties
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect();
    let object = Object {
        id: ObjectId(9),
        parent: ObjectId(2),
        name: "X".to_owned(),
        created: Timestamp(0),
        dropped: None,
        properties,
        definition: [View, Stage, FileFormat, ExternalTable, Pipe, Task][usize::from(kind) % 6](
            text.to_owned(),
        ),
    };
    // What the old form gives must be readable in the new one.
    object.envelope().map(|envelope| envelope.unwrap().to_json().unwrap()).is_ok()
}

fn released_run(text: &str) -> bool {
    let _ = (released::load_status(text), hidden_tables::label_and_version(text));
    let run =
        released::run(text).map(|run| assert_eq!(released::run(&released::run_text(&run)).unwrap(), run));
    let progress = released::progress(text).map(|progress| {
        assert_eq!(released::progress(&released::progress_text(&progress)).unwrap(), progress)
    });
    run.is_ok() || progress.is_ok()
}

/// `list` gets its length and its checksum, as `Failure::encode_all` gives them.
fn failures(list: &[u8]) -> bool {
    let (mut file, mut length) = (Vec::new(), list.len() + 4);
    while length >= 0x80 {
        file.push(length as u8 | 0x80);
        length >>= 7;
    }
    file.push(length as u8);
    file.extend([list, &crc32fast::hash(list).to_le_bytes()].concat());
    !Failure::decode_all(&file).is_empty()
}
