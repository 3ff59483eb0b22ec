//! What CSV and JSON files share: a survey of their cells, and the reading of cells into batches.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};

use super::cells::{Cell, Cells};
use super::chunks::{Chunk, Chunks, map_in_parallel};
use super::decode::Decoder;
use super::error::{InputError, Result};
use super::plan::{Target, Typed};
use super::source::{Progress, Source};
use super::values::{Clues, DecimalMark, Reading, Seen, Shape, Spelling, build, build_plain};
use super::{Matching, Notes, Options, Piece, Pieces, Survey, Syntax, csv, documents, json};

#[derive(Clone)]
enum Layout {
    Csv(csv::Layout),
    Json(json::Layout),
    /// JSON that is read whole, into the column of this name.
    Documents(json::Layout, String),
}

impl Layout {
    /// How the text's JSON is laid out, or `None` if it is CSV.
    fn of_json(
        source: &Source,
        text: &str,
        is_whole: bool,
        options: &Options,
    ) -> Result<Option<json::Layout>> {
        let declared = options.rules.syntax;
        Ok(match json::Layout::sniff(text) {
            // An empty pipe or file has no rows in any format.
            _ if is_whole && text.trim().is_empty() => Some(json::Layout::Spread),
            _ if text.chars().take(1000).filter(|c| c.is_control() && !c.is_whitespace()).count() > 30
                && declared.is_none() =>
            {
                return Err(InputError::new("this is not CSV, JSON, Parquet or Arrow"));
            }
            _ if declared == Some(Syntax::Csv) => None,
            None if declared.is_some() || source.is_named(&["json", "jsonl", "ndjson"]) => {
                Some(if text.trim_start().starts_with('[') {
                    json::Layout::Array
                } else {
                    json::Layout::Spread
                })
            }
            layout => layout,
        })
    }

    fn parse<'a>(&self, chunk: &'a Chunk, options: &Options) -> Result<Cells<'a>> {
        let mut cells = match self {
            Self::Csv(layout) => layout.parse(chunk)?,
            Self::Json(layout) => {
                let mut cells = layout.parse(chunk)?;
                if let Some(nulls) = &options.rules.nulls {
                    for cell in cells.columns.iter_mut().flatten() {
                        if nulls.iter().any(|null| *null == cell.text) {
                            *cell = Cell::NULL;
                        }
                    }
                }
                cells
            }
            Self::Documents(layout, name) => documents::parse(*layout, chunk, name),
        };
        if options.rules.is_tolerant || cells.rejected.is_empty() {
            Ok(cells)
        } else {
            Err(cells.rejected.swap_remove(0))
        }
    }
}

/// A CSV or JSON file that has been surveyed.
#[derive(Clone)]
pub(super) struct TextFile {
    source: Source,
    options: Options,
    notes: Notes,
    layout: Layout,
    /// The columns in order of appearance.
    pub columns: Vec<(String, Seen)>,
    /// The spelling of the file as a whole, for columns that don't show their own.
    spelling: Spelling,
    /// Whether the survey saw every row.
    is_surveyed: bool,
    /// Whether it may have a row, good or bad.
    pub has_rows: bool,
}

impl TextFile {
    /// `known` names the columns of a CSV file that has no header.
    pub fn survey(
        source: &Source,
        options: &Options,
        known: &[String],
        survey: Survey,
        notes: Notes,
    ) -> Result<Self> {
        let mut start =
            Chunks::new(Decoder::new(source.bytes(&Progress::default())?, options.encoding, notes.clone()));
        let (text, is_whole) = start.peek()?;
        let layout = match Layout::of_json(source, text, is_whole, options)? {
            Some(layout) if options.rules.matching == Matching::Position => {
                let is_one = layout == json::Layout::Array && options.rules.keeps_outer_array;
                let name = known.first().map_or("$1", String::as_str).to_owned();
                Layout::Documents(if is_one { json::Layout::Spread } else { layout }, name)
            }
            Some(layout) => Layout::Json(layout),
            None => Layout::Csv(csv::Layout::sniff(text, is_whole, options, known, &notes)?),
        };
        let (source, options, spelling) = (source.clone(), options.clone(), Spelling::default());
        let file = Arc::new(Self {
            source,
            options,
            notes,
            layout,
            columns: Vec::new(),
            spelling,
            is_surveyed: false,
            has_rows: true,
        });

        let (mut columns, mut positions) = (Vec::<(String, Seen)>::new(), HashMap::new());
        let (mut is_surveyed, mut has_rows) = (false, false);
        let chunks = file.clone().chunks(&Progress::default())?.take(if survey == Survey::Whole {
            usize::MAX
        } else {
            2
        });
        let worker = file.clone();
        let look = move |chunk: Chunk| {
            let cells = worker.layout.parse(&chunk, &worker.options)?;
            let is_whole = matches!(worker.layout, Layout::Documents(..));
            let see =
                |column: &Vec<_>| if is_whole { Seen::default() } else { Seen::of(column, &cells.lines) };
            let seen: Vec<Seen> = cells.columns.iter().map(see).collect();
            Ok((cells.names, seen, chunk.is_last, cells.lines.len() + cells.rejected.len()))
        };
        for looked in map_in_parallel(chunks, look) {
            let (names, seen, is_last, rows) = looked?;
            has_rows |= rows > 0 || !is_last;
            is_surveyed = is_last;
            for (name, seen) in names.into_iter().zip(seen) {
                let position = *positions.entry(name.clone()).or_insert(columns.len());
                match columns.get_mut(position) {
                    Some((_, earlier)) => earlier.add(seen),
                    None => columns.push((name, seen)),
                }
            }
        }
        let mut clues = Clues::default();
        columns.iter().filter(|(_, seen)| !seen.is_text()).for_each(|(_, seen)| clues.add(seen.clues));
        Ok(Self { columns, spelling: clues.spelling(), is_surveyed, has_rows, ..Arc::unwrap_or_clone(file) })
    }

    pub fn is_surveyed(&self) -> bool {
        self.is_surveyed
    }

    pub fn syntax(&self) -> Syntax {
        if matches!(self.layout, Layout::Csv(_)) { Syntax::Csv } else { Syntax::Json }
    }

    pub fn may_have_more_columns(&self) -> bool {
        !self.is_surveyed && matches!(self.layout, Layout::Json(_))
    }

    /// How a column is spelled: as the user says, as its own values show, or as the other columns' do.
    pub fn spelling(&self, seen: Option<&Seen>) -> Spelling {
        let point = matches!(self.layout, Layout::Json(_)).then_some(DecimalMark::Point);
        let given = Spelling { mark: point.or(self.options.decimal_mark), order: self.options.date_order };
        let own = seen.map(|seen| seen.clues.spelling()).unwrap_or_default();
        // Between commas, "1,2" may be a list, which says too little about the other columns.
        let mark =
            self.spelling.mark.filter(|&mark| mark == DecimalMark::Point || self.separator() != Some(b','));
        given.or(own).or(Spelling { mark, ..self.spelling })
    }

    fn separator(&self) -> Option<u8> {
        match &self.layout {
            Layout::Csv(layout) => Some(layout.separator()),
            Layout::Json(_) | Layout::Documents(..) => None,
        }
    }

    fn chunks(self: Arc<Self>, progress: &Progress) -> Result<impl Iterator<Item = Result<Chunk>> + use<>> {
        let bytes = self.source.bytes(progress)?;
        let mut chunks = Chunks::new(Decoder::new(bytes, self.options.encoding, self.notes.clone()));
        if let Layout::Csv(layout) = &self.layout {
            chunks.peek()?;
            chunks.skip(layout.start);
        }
        Ok(std::iter::from_fn(move || {
            chunks.next(|text, is_first| match &self.layout {
                Layout::Csv(layout) => layout.cut(text),
                Layout::Json(layout) | Layout::Documents(layout, _) => layout.cut(text, is_first),
            })
        }))
    }

    pub fn read(self: Arc<Self>, target: Arc<Target>, progress: &Progress) -> Result<Pieces> {
        let chunks = self.clone().chunks(progress)?;
        Ok(Box::new(map_in_parallel(chunks, move |chunk| self.piece(&chunk, &target))))
    }

    fn piece(&self, chunk: &Chunk, target: &Target) -> Result<Piece> {
        let mut cells = self.layout.parse(chunk, &self.options)?;
        if cells.empty_rows > 0 {
            self.notes.add("empty rows were left out");
        }
        let batch = match self.batch(&cells, target) {
            Err(error) if self.options.rules.is_tolerant && !error.is_provisional() => {
                cells.reject(self.misfits(&cells, target)?);
                self.batch(&cells, target)?
            }
            batch => batch?,
        };
        Ok(Piece { batch, lines: cells.lines, rejected: cells.rejected })
    }

    /// The rows with a value that doesn't fit its column.
    fn misfits(&self, cells: &Cells<'_>, target: &Target) -> Result<BTreeMap<usize, InputError>> {
        const ROWS_AT_ONCE: usize = 64;
        let mut misfits = BTreeMap::new();
        for (name, column) in cells.names.iter().zip(&cells.columns) {
            let Some(typed) = target.find(name).map(|position| &target.columns[position]) else { continue };
            for start in (0..column.len()).step_by(ROWS_AT_ONCE) {
                let rows = start..column.len().min(start + ROWS_AT_ONCE);
                let build =
                    |rows: Range<usize>| self.array(name, &column[rows.clone()], &cells.lines[rows], typed);
                let suspects = if build(rows.clone()).is_ok() { 0..0 } else { rows };
                for row in suspects {
                    match build(row..row + 1) {
                        Err(error) if error.is_provisional() => return Err(error),
                        Err(error) => _ = misfits.entry(row).or_insert(error.in_column(name)),
                        Ok(_) => {}
                    }
                }
            }
        }
        Ok(misfits)
    }

    fn batch(&self, cells: &Cells<'_>, target: &Target) -> Result<RecordBatch> {
        let schema = Arc::new(target.schema());
        let Some(&first_line) = cells.lines.first() else { return Ok(RecordBatch::new_empty(schema)) };
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; target.columns.len()];
        for (name, column) in
            cells.names.iter().zip(&cells.columns).filter(|(name, _)| !target.leaves_out(name))
        {
            let position = target.position(name, |position| arrays[position].is_some()).map_err(|error| {
                let row = column.iter().position(|cell| !cell.is_null()).unwrap_or(0);
                error.at_line(cells.lines[row]).provisional(target.is_new && !self.is_surveyed)
            })?;
            let array = self.array(name, column, &cells.lines, &target.columns[position]);
            arrays[position] = Some(array.map_err(|error| error.in_column(name))?);
        }
        let arrays = arrays.into_iter().zip(&target.columns).map(|(array, Typed { field, .. })| {
            let array = array.unwrap_or_else(|| new_null_array(field.data_type(), cells.lines.len()));
            let nulls = array.nulls().filter(|_| !field.is_nullable());
            match nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
                Some(row) => Err(InputError::new("a value is required")
                    .at_line(cells.lines[row])
                    .in_column(field.name())),
                None => Ok(array),
            }
        });
        let batch = RecordBatch::try_new(schema, arrays.collect::<Result<_>>()?);
        batch.map_err(|error| InputError::new(error).at_line(first_line))
    }

    fn array(&self, name: &str, cells: &[Cell<'_>], lines: &[u64], column: &Typed) -> Result<ArrayRef> {
        let spelling =
            self.spelling(self.columns.iter().find(|(known, _)| known == name).map(|(_, seen)| seen));
        // Semicolons are the separator where the comma is the decimal mark.
        let may_group_with_points =
            self.separator() == Some(b';') || self.spelling.mark == Some(DecimalMark::Comma);
        let reading = Reading { spelling, may_group_with_points, declared: column.declared };
        if let Some(array) = build_plain(cells, column.field.data_type(), reading) {
            return Ok(array);
        }
        if let Some(shape) =
            column.inferred.as_ref().filter(|shape| !self.is_surveyed && **shape != Shape::Text)
        {
            let mut shape = shape.clone();
            shape.join(Seen::of(cells, lines).shape(spelling));
            if shape.data_type() != *column.field.data_type() {
                return Err(InputError::new("later rows need a wider type than the first").provisional(true));
            }
        }
        build(cells, column.field.data_type(), reading).map_err(|parse_failure| {
            let provisional = !self.is_surveyed && (parse_failure.unsettled || column.inferred.is_some());
            InputError::new(parse_failure.cause)
                .at_line(lines[parse_failure.row.min(lines.len() - 1)])
                .provisional(provisional)
        })
    }
}
