//! Keeps a password in the arguments out of the errors about them, which quote what they refuse.

use std::ffi::OsString;

use clap::Parser;
use clap::error::ErrorKind;

const MASK: &str = "***";

/// Parses the arguments, or ends the process with an error that quotes no password.
pub fn parse<T: Parser>(arguments: impl IntoIterator<Item = OsString>) -> T {
    let arguments: Vec<_> = arguments.into_iter().collect();
    T::try_parse_from(&arguments).unwrap_or_else(|_| {
        let hide =
            |argument: &OsString| masked(&argument.to_string_lossy()).map_or(argument.clone(), Into::into);
        match T::try_parse_from(arguments.iter().map(hide)) {
            Err(error) => error.exit(),
            Ok(_) => {
                T::command().error(ErrorKind::InvalidValue, "an argument with a password is invalid").exit()
            }
        }
    })
}

/// The text with its password masked, if it has one. The text need not be a valid URL, so this masks generously.
pub fn masked(text: &str) -> Option<String> {
    let lower = text.to_ascii_lowercase();
    let parameter = lower.match_indices("password").find_map(|(start, word)| {
        let value = text[start + word.len()..].trim_start().strip_prefix('=')?;
        Some(text.len() - value.len())
    });
    let text_before = &text[..parameter.unwrap_or(text.len())];
    let in_authority = text.rfind('@').and_then(|end| {
        let user = text[..end].find("://").map_or(0, |scheme| scheme + "://".len());
        let start = user + text[user..end].find(':')? + 1;
        (start < text_before.len()).then_some((start, end))
    });
    match (in_authority, parameter) {
        (Some((start, _)), Some(_)) | (None, Some(start)) => Some(format!("{}{MASK}", &text[..start])),
        (Some((start, end)), None) => Some(format!("{}{MASK}{}", &text[..start], &text[end..])),
        (None, None) => None,
    }
}
