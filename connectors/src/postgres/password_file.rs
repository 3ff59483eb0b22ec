//! libpq's file of passwords, whose lines are `host:port:database:user:password`.

use std::path::Path;

/// The password of the first line that fits the host, port, database and user. A file that others may read is ignored.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Option<String> {
    let metadata = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let password = text.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            line = match line.strip_prefix("*:") {
                Some(rest) => rest,
                None => match field(line) {
                    (value, Some(rest)) if value == wanted => rest,
                    _ => return None,
                },
            };
        }
        Some(field(line).0)
    });
    password.filter(|password| !password.is_empty())
}

/// The first field without its backslashes, and what follows its colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut value, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (value, Some(characters.as_str())),
            '\\' => value.push(characters.next().unwrap_or('\\')),
            _ => value.push(character),
        }
    }
    (value, None)
}
