//! Paths into a value, such as `a.b[0]`.

use firndb::code;

use super::json;
use crate::values::excerpt;
use crate::{Error, Raise, Result};

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

/// The steps of a path that is given as text. An empty one leads to the value itself.
pub(crate) fn parse(path: &str) -> Result<Vec<Step>> {
    let (mut steps, mut rest) = (Vec::new(), path);
    while !rest.is_empty() {
        let (step, after) = first_step(rest, steps.is_empty()).ok_or_else(|| {
            let position = path.chars().count() - rest.chars().count();
            let message =
                format!("Invalid extraction path '{}': invalid token at position {position}.", excerpt(path));
            Error::new(code::BAD_PATH, message)
        })?;
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

fn first_step(text: &str, is_at_start: bool) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix('[') {
        if let Some((key, rest)) = quoted(rest, '\'').or_else(|| quoted(rest, '"')) {
            return Some((Step::Key(key), rest.strip_prefix(']')?));
        }
        let (index, rest) = rest.split_once(']')?;
        return Some((Step::Index(index.trim().parse().ok()?), rest));
    }
    let text = if is_at_start { text } else { text.strip_prefix(['.', ':'])? };
    if let Some((key, rest)) = quoted(text, '"') {
        return Some((Step::Key(key), rest));
    }
    let (key, rest) = text.split_at(text.find(['.', ':', '[', ']', '"']).unwrap_or(text.len()));
    (!key.is_empty()).then(|| (Step::Key(key.to_owned()), rest))
}

/// The key between two marks, where a doubled mark stands for one, and the text after it.
fn quoted(text: &str, mark: char) -> Option<(String, &str)> {
    let (mut key, mut rest) = (String::new(), text.strip_prefix(mark)?);
    loop {
        let (part, after) = rest.split_once(mark)?;
        key.push_str(part);
        let Some(more) = after.strip_prefix(mark) else { return Some((key, after)) };
        key.push(mark);
        rest = more;
    }
}

/// The path with one more key, as [`parse`] reads it.
pub(crate) fn with_key(path: &str, key: &str) -> String {
    let is_word = key.starts_with(|first: char| !first.is_ascii_digit())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match (is_word, path) {
        (true, "") => key.to_owned(),
        (true, _) => format!("{path}.{key}"),
        (false, _) => format!("{path}['{}']", key.replace('\'', "''")),
    }
}

/// The text that [`parse`] reads as these steps.
pub(super) fn spelled(steps: &[Step]) -> String {
    steps.iter().fold(String::new(), |path, step| match step {
        Step::Key(key) => with_key(&path, key),
        Step::Index(index) => format!("{path}[{index}]"),
    })
}

/// The part of a value that the steps lead to.
pub(crate) fn follow<'a>(mut value: &'a str, steps: &[Step]) -> Result<Option<&'a str>> {
    for step in steps {
        let found = match step {
            Step::Key(wanted) => json::members(value)?
                .find_map(|member| member.map(|(key, value)| (key == *wanted).then_some(value)).transpose()),
            Step::Index(index) => (json::elements(value)?.enumerate())
                .find_map(|(at, element)| (at == *index || element.is_err()).then_some(element)),
        };
        let Some(found) = found else { return Ok(None) };
        value = found?;
    }
    Ok(Some(value))
}
