//! A result's texts as lines for a terminal: a table that fits its width, or a column a line.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "  ";
/// A column is left out sooner than it is cut to less than this.
const NARROWEST: usize = 12;

/// The texts of a result, in which nothing moves the cursor.
pub struct Grid {
    pub names: Vec<String>,
    /// For each column, whether it has numbers. They align right, and are never cut.
    pub has_numbers: Vec<bool>,
    pub rows: Vec<Vec<String>>,
}

/// A table, and what didn't fit in it.
pub struct Fitted {
    pub lines: Vec<String>,
    pub columns_left_out: usize,
    pub has_cut_values: bool,
}

impl Grid {
    /// The leading columns that fit in `width`, with the widest cut. A lone column, such as a plan, stays whole.
    pub fn table(&self, width: usize) -> Fitted {
        let widest = |at: usize| self.rows.iter().map(|row| row[at].width()).max().unwrap_or(0);
        let values: Vec<usize> = (0..self.names.len()).map(widest).collect();
        let widths = self.widths(&values, width);
        let is_lone = self.names.len() == 1;
        let line = |texts: &[String]| {
            let cell = |(at, (text, &width)): (usize, (&String, &usize))| {
                let text = if is_lone { text.clone() } else { cut(text, width) };
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if self.has_numbers[at] { padding + &text } else { text + &padding }
            };
            texts
                .iter()
                .zip(&widths)
                .enumerate()
                .map(cell)
                .collect::<Vec<_>>()
                .join(GAP)
                .trim_end()
                .to_owned()
        };
        let rule: Vec<String> = widths.iter().map(|width| "-".repeat(*width)).collect();
        Fitted {
            lines: [&self.names, &rule].into_iter().chain(&self.rows).map(|texts| line(texts)).collect(),
            columns_left_out: self.names.len() - widths.len(),
            has_cut_values: !is_lone && widths.iter().zip(&values).any(|(width, wanted)| width < wanted),
        }
    }

    /// The width of each column that is shown, given that of its widest value.
    fn widths(&self, values: &[usize], room: usize) -> Vec<usize> {
        let within = |limit: usize, count: usize| {
            (0..count).map(move |at| {
                let kept = if self.has_numbers[at] { values[at] } else { 0 };
                values[at].max(self.names[at].width()).min(limit).max(kept)
            })
        };
        let fits =
            |limit, count| within(limit, count).map(|it| it + GAP.len()).sum::<usize>() <= room + GAP.len();
        let count = (1..=values.len()).take_while(|count| *count == 1 || fits(NARROWEST, *count)).count();
        let limit = (NARROWEST..=room).rev().find(|limit| fits(*limit, count)).unwrap_or(NARROWEST.min(room));
        within(limit, count).collect()
    }

    /// Each row as a heading and a line for each column, with nothing cut.
    pub fn vertical(&self) -> Vec<String> {
        let width = self.names.iter().map(|name| name.width()).max().unwrap_or(0);
        let mut lines = Vec::new();
        for (row, number) in self.rows.iter().zip(1..) {
            lines.push(format!("-- row {number}"));
            for (name, text) in self.names.iter().zip(row) {
                lines.push(format!("{name}{}{GAP}{text}", " ".repeat(width - name.width())));
            }
        }
        lines
    }
}

/// The text, or as much of it as fits in `width` with an ellipsis.
fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
