//! The files of a case, and the runner's statements that change them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone)]
pub struct Scratch {
    pub database: PathBuf,
    folder: PathBuf,
}

impl Scratch {
    pub fn new(parent: &Path) -> Self {
        let parent = parent.canonicalize().unwrap();
        fs::create_dir(parent.join("files")).unwrap();
        Self { database: parent.join("db"), folder: parent.join("files") }
    }

    fn marks(&self) -> [(&str, &str); 2] {
        [("{dir}", self.folder.to_str().unwrap()), ("{db}", self.database.to_str().unwrap())]
    }

    pub fn expand(&self, text: &str) -> String {
        self.marks().iter().fold(text.to_owned(), |text, (mark, path)| text.replace(mark, path))
    }

    pub fn shorten(&self, text: &str) -> String {
        self.marks().iter().fold(text.to_owned(), |text, (mark, path)| text.replace(path, mark))
    }

    fn new_path(&self, name: &str) -> PathBuf {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn run(&self, command: &str) -> Vec<Vec<String>> {
        let mut lines = command.lines();
        let (verb, name) = lines.next().unwrap().split_once(' ').unwrap_or((command, ""));
        let path = self.folder.join(name);
        let modified = fs::metadata(&path).and_then(|metadata| metadata.modified());
        // The file system's clock is coarse, so a second write could otherwise go unnoticed.
        let touch = || {
            let file = fs::File::options().write(true).open(&path).unwrap();
            modified.iter().for_each(|time| file.set_modified(*time + Duration::from_secs(1)).unwrap());
        };
        match (verb, name.split_once(' ')) {
            ("write", _) => {
                let text: String = lines.flat_map(|line| [line, "\n"]).collect();
                fs::write(self.new_path(name), text).unwrap();
                touch();
            }
            ("read", _) => {
                return fs::read_to_string(path).unwrap().lines().map(|line| vec![line.into()]).collect();
            }
            ("files", _) => {
                let shown = |file: &PathBuf| vec![file.strip_prefix(&path).unwrap().display().to_string()];
                return files_under(&path).iter().map(shown).collect();
            }
            ("touch", _) => touch(),
            ("remove", _) => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap(),
            ("copy", Some((from, to))) => _ = fs::copy(self.folder.join(from), self.new_path(to)).unwrap(),
            ("link", Some((target, link))) => {
                std::os::unix::fs::symlink(self.folder.join(target), self.new_path(link)).unwrap();
            }
            _ => panic!("there is no @{command}"),
        }
        Vec::new()
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
