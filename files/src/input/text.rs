//! What CSV and JSON files share: a survey of their cells, and the reading of cells into batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema};

use super::cells::{Cell, Cells};
use super::chunks::{Chunk, Chunks, map_in_parallel};
use super::decode::Decoder;
use super::error::{InputError, Result};
use super::plan::{Target, Typed};
use super::source::{Progress, Source};
use super::values::{Clues, DecimalMark, Reading, Seen, Shape, Spelling, build, build_plain};
use super::{Batches, Notes, Options, Survey, csv, json};

#[derive(Clone)]
enum Layout {
    Csv(csv::Layout),
    Json(json::Layout),
}

impl Layout {
    fn parse<'a>(&self, chunk: &'a Chunk) -> Result<Cells<'a>> {
        match self {
            Self::Csv(layout) => layout.parse(chunk),
            Self::Json(layout) => layout.parse(chunk),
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
        let layout = match json::Layout::sniff(text) {
            Some(layout) => Layout::Json(layout),
            None if source.is_named(&["json", "jsonl", "ndjson"]) => Layout::Json(json::Layout::Spread),
            // An empty pipe or file has no rows in any format.
            None if is_whole && text.trim().is_empty() => Layout::Json(json::Layout::Spread),
            None if text.chars().take(1000).filter(|c| c.is_control() && !c.is_whitespace()).count() > 30 => {
                return Err(InputError::new("this is not CSV, JSON, Parquet or Arrow"));
            }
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
        });

        let (mut columns, mut positions) = (Vec::<(String, Seen)>::new(), HashMap::new());
        let mut is_surveyed = false;
        let chunks = file.clone().chunks(&Progress::default())?.take(if survey == Survey::Whole {
            usize::MAX
        } else {
            2
        });
        let worker = file.clone();
        let look = move |chunk: Chunk| {
            let cells = worker.layout.parse(&chunk)?;
            let seen: Vec<Seen> = cells.columns.iter().map(|column| Seen::of(column, &cells.lines)).collect();
            Ok((cells.names, seen, chunk.is_last))
        };
        for looked in map_in_parallel(chunks, look) {
            let (names, seen, is_last) = looked?;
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
        Ok(Self { columns, spelling: clues.spelling(), is_surveyed, ..Arc::unwrap_or_clone(file) })
    }

    pub fn is_surveyed(&self) -> bool {
        self.is_surveyed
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
            Layout::Json(_) => None,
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
                Layout::Json(layout) => layout.cut(text, is_first),
            })
        }))
    }

    pub fn read(self: Arc<Self>, target: Arc<Target>, progress: &Progress) -> Result<Batches> {
        let chunks = self.clone().chunks(progress)?;
        let batches = map_in_parallel(chunks, move |chunk| self.batch(&chunk, &target));
        Ok(Box::new(batches.filter_map(Result::transpose)))
    }

    fn batch(&self, chunk: &Chunk, target: &Target) -> Result<Option<RecordBatch>> {
        let cells = self.layout.parse(chunk)?;
        if cells.empty_rows > 0 {
            self.notes.add("empty rows were left out");
        }
        let Some(&first_line) = cells.lines.first() else { return Ok(None) };
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; target.columns.len()];
        for (name, column) in cells.names.iter().zip(&cells.columns) {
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
        let schema =
            Schema::new(target.columns.iter().map(|column| column.field.clone()).collect::<Vec<Field>>());
        let batch = RecordBatch::try_new(Arc::new(schema), arrays.collect::<Result<_>>()?);
        batch.map(Some).map_err(|error| InputError::new(error).at_line(first_line))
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
        build(cells, column.field.data_type(), reading).map_err(|misfit| {
            let provisional = !self.is_surveyed && (misfit.unsettled || column.inferred.is_some());
            InputError::new(misfit.cause)
                .at_line(lines[misfit.row.min(lines.len() - 1)])
                .provisional(provisional)
        })
    }
}
