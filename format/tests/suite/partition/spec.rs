//! The partition that `SPEC.md` works through is the one that the writer writes.

use std::sync::Arc;

use arrow_array::{Int32Array, StringArray};

use super::file_of;

#[test]
fn the_worked_example_is_what_the_writer_writes() {
    let spec = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../SPEC.md")).unwrap();
    let block =
        spec.lines().skip_while(|line| *line != "```hex partition").skip(1).take_while(|line| *line != "```");
    let digits = block.flat_map(|line| line.split('#').next().unwrap().split_whitespace());
    let documented: Vec<_> = digits.map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();

    let numbers = Int32Array::from(vec![10, 11, 13]);
    let texts = StringArray::from(vec![Some("ice"), None, Some("firn")]);
    let written = file_of(&[Arc::new(numbers), Arc::new(texts)], false);
    assert_eq!(format!("{documented:02x?}"), format!("{:02x?}", &written[..]));
}
