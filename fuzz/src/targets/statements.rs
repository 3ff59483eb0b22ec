//! A script of SQL. It is split and parsed but never run, so no input reaches a file.

use firndb_sql::Script;

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input).into_owned();
    let statements: Vec<_> = Script::new(text.as_str()).collect();

    let (mut script, mut piecemeal) = (Script::default(), Vec::new());
    for letter in text.chars() {
        script.push(letter.encode_utf8(&mut [0; 4]));
        piecemeal.extend(script.by_ref());
    }
    script.finish();
    piecemeal.extend(script);
    assert_eq!(piecemeal, statements);

    for statement in statements {
        if let Err(error) = statement.check_syntax() {
            assert!(!error.to_string().is_empty());
        }
    }
}
