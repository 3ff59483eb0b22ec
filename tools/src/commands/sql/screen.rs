//! How the shell shows results on a terminal: fitted, capped, and in a pager if they are long.

use std::env;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::Result;
use firndb_files::{escape_for_terminal, table_texts};
use firndb_sql::Rows;
use unicode_width::UnicodeWidthStr;

use super::layout::Grid;
use crate::advice::worded;
use crate::terminal::{self, warn};

const DEFAULT_PAGER: &str = "less -FX";
/// The lines that the notes, the count and the next prompt take.
const LINES_BELOW: usize = 4;

pub struct Screen {
    /// The terminal's columns and lines, if results go to one. Without them the other settings don't apply.
    pub size: Option<(usize, usize)>,
    pub is_vertical: bool,
    /// Rows after these aren't computed.
    pub most_rows: usize,
    pub has_pager: bool,
    lines: Vec<String>,
    notes: Vec<String>,
}

impl Default for Screen {
    fn default() -> Self {
        let (lines, notes) = Default::default();
        Self { size: None, is_vertical: false, most_rows: 1000, has_pager: true, lines, notes }
    }
}

impl Screen {
    /// Reads a result for [`Self::show`], and gives how many of its rows that will show.
    pub fn lay_out(&mut self, rows: Rows, width: usize) -> Result<u64> {
        let schema = rows.schema();
        let mut grid = Grid {
            names: schema.fields().iter().map(|field| escape_for_terminal(field.name().clone())).collect(),
            has_numbers: schema.fields().iter().map(|field| field.data_type().is_numeric()).collect(),
            rows: Vec::new(),
        };
        for batch in rows {
            let (batch, room) = (batch?, self.most_rows - grid.rows.len());
            grid.rows.extend(table_texts(&batch.slice(0, room.min(batch.num_rows()))).map_err(worded)?);
            if batch.num_rows() > room {
                let shown = terminal::rows(self.most_rows as u64);
                self.notes.push(format!("the result has more than {shown}; `rows all` shows them all"));
                break;
            }
        }
        if self.is_vertical {
            self.lines = grid.vertical();
        } else {
            let table = grid.table(width);
            let missing = match table.columns_left_out {
                0 => table.has_cut_values.then(|| "some values are cut".to_owned()),
                1 => Some("1 more column doesn't fit".to_owned()),
                count => Some(format!("{count} more columns don't fit")),
            };
            self.notes.extend(missing.map(|what| format!("{what}; `vertical` shows everything")));
            self.lines = table.lines;
        }
        Ok(grid.rows.len() as u64)
    }

    /// Shows what was laid out. This is a step of its own, so that a statement's time leaves out that of reading.
    pub fn show(&mut self) -> io::Result<()> {
        let (lines, (width, height)) = (std::mem::take(&mut self.lines), self.size.unwrap_or_default());
        let needed: usize = lines.iter().map(|line| line.width().div_ceil(width.max(1)).max(1)).sum();
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        let is_long = needed > height.saturating_sub(LINES_BELOW);
        if !(is_long && self.has_pager && self.page(&text)) {
            io::stdout().write_all(text.as_bytes())?;
        }
        self.notes.drain(..).for_each(|note| warn(format_args!("note: {note}")));
        Ok(())
    }

    /// Whether a pager showed the text. One that can't be started is not tried again.
    fn page(&mut self, text: &str) -> bool {
        let line = env::var("PAGER").unwrap_or_else(|_| DEFAULT_PAGER.to_owned());
        let mut words = line.split_whitespace();
        let Some(program) = words.next() else { return false };
        match Command::new(program).args(words).stdin(Stdio::piped()).spawn() {
            Ok(mut pager) => {
                // A reader may leave the pager before it has read everything.
                _ = pager.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
                pager.wait().is_ok()
            }
            Err(error) => {
                self.has_pager = false;
                self.notes.push(format!("the pager {program} can't be started, so paging is off: {error}"));
                false
            }
        }
    }
}
