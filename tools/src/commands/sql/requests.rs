//! The words that the shell answers itself, which need no semicolon.

use super::screen::Screen;
use crate::terminal;

const HELP: &str = "\
End a statement with a semicolon. It may span lines.

The shell's own words, which need none:
  vertical [on|off]   Show each column on a line of its own, with nothing cut
  rows N|all          Show at most N rows of a result (at first 1,000)
  pager [on|off]      Show long results in $PAGER, or else in less
  help                Show this text
  exit, quit          Leave, and roll back an open transaction

Keys:
  Tab                 Complete a keyword or a name
  Up, Down, Ctrl-R    Move through and search the history
  Ctrl-C              Cancel the running statement, or clear the text
  Ctrl-D              Leave

To look around:
  SHOW TABLES;        Also SCHEMAS, VIEWS, STREAMS, STAGES, PIPES and TASKS
  DESCRIBE TABLE t;   Its columns
  USE SCHEMA s;       Where names are looked for
  EXPLAIN SELECT …;   A query's plan
";

pub enum Request {
    Exit,
    Help,
    /// A setting, with the words after its name.
    Vertical(String),
    Rows(String),
    Pager(String),
}

impl Request {
    pub fn of(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches(';').trim_start_matches(['!', '.']).to_lowercase();
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
        match (word, rest.trim().to_owned()) {
            ("exit" | "quit", rest) if rest.is_empty() => Some(Self::Exit),
            ("help" | "?", _) => Some(Self::Help),
            ("vertical", rest) => Some(Self::Vertical(rest)),
            ("rows", rest) => Some(Self::Rows(rest)),
            ("pager", rest) => Some(Self::Pager(rest)),
            _ => None,
        }
    }

    /// Does what was asked, and gives the answer, or `None` if the shell is to end.
    pub fn answer(self, screen: &mut Screen) -> Option<String> {
        Some(match self {
            Self::Exit => return None,
            Self::Help => HELP.to_owned(),
            _ if screen.size.is_none() => {
                "error: this applies only to tables that go to a terminal".to_owned()
            }
            Self::Vertical(word) => switch("vertical", &mut screen.is_vertical, &word),
            Self::Pager(word) => switch("pager", &mut screen.has_pager, &word),
            Self::Rows(word) => match word.replace(',', "").parse() {
                _ if word == "all" => {
                    screen.most_rows = usize::MAX;
                    "Results show all their rows.".to_owned()
                }
                Ok(most @ 1..) => {
                    screen.most_rows = most;
                    format!("Results show at most {}.", terminal::rows(most as u64))
                }
                _ => "error: `rows` takes a number above 0, or `all`".to_owned(),
            },
        })
    }
}

/// Sets a switch, or with no word flips it.
fn switch(name: &str, is_on: &mut bool, word: &str) -> String {
    *is_on = match word {
        "on" => true,
        "off" => false,
        "" => !*is_on,
        _ => return format!("error: `{name}` takes `on` or `off`"),
    };
    format!("`{name}` is {}.", if *is_on { "on" } else { "off" })
}
