//! Text that the engine parses: a limit on deletes, a way to settle repeated keys, a name, and the JSON of a VARIANT.

use firndb::layer::values::variant::canonical;
use firndb::{DeleteLimit, Duplicates, Name};

pub fn run(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    // A table keeps its limit as text.
    if let Ok(limit) = text.parse::<DeleteLimit>() {
        assert_eq!(limit.to_string().parse::<DeleteLimit>().unwrap(), limit);
    }
    if let Err(error) = text.parse::<Duplicates>() {
        assert!(error.to_string().contains("first or last"));
    }
    let name = Name::from(text);
    assert_eq!(Name::from(name.to_string()).parts(), name.parts());
    if let Ok(json) = canonical(text) {
        assert_eq!(canonical(&json).unwrap(), json);
    }
}
