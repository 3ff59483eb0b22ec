//! Brings several files to one schema, and reads them one after another.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::cells::find_column;
use super::error::{InputError, Result, quoted};
use super::source::{Content, Progress, Source};
use super::text::TextFile;
use super::values::{DecimalMark, Shape};
use super::{Matching, Notes, Options, Piece, Pieces, Survey, Syntax, columnar};

/// A column that the files are read into.
pub(super) struct Typed {
    pub field: Field,
    /// The shape that its type was chosen from, if nothing else gave it one.
    pub inferred: Option<Shape>,
    /// Whether the user gave its type.
    pub declared: bool,
}

/// The columns that the files are read into.
pub(super) struct Target {
    pub columns: Vec<Typed>,
    /// Whether they were worked out from the files.
    pub is_new: bool,
    matching: Matching,
}

impl Target {
    pub fn schema(&self) -> Schema {
        Schema::new(self.columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let mut names = self.columns.iter().map(|column| column.field.name().as_str());
        if self.matching == Matching::Exact {
            names.position(|own| own == name)
        } else {
            find_column(names, name)
        }
    }

    /// Whether a file's column is passed over.
    pub fn leaves_out(&self, name: &str) -> bool {
        matches!(self.matching, Matching::Known | Matching::Exact) && self.find(name).is_none()
    }

    /// Where a file's column goes. `is_taken` says which places its other columns have.
    pub fn position(&self, name: &str, is_taken: impl Fn(usize) -> bool) -> Result<usize> {
        let cause = match self.find(name) {
            Some(position) if !is_taken(position) => return Ok(position),
            Some(position) => {
                format!("the file has two columns for {}", quoted(self.columns[position].field.name()))
            }
            None => {
                let names: Vec<&str> =
                    self.columns.iter().map(|column| column.field.name().as_str()).collect();
                format!("there is no such column; the columns are {}", names.join(", ").escape_debug())
            }
        };
        Err(InputError::new(cause).in_column(name))
    }

    /// Adds a file's columns to those of the files before it.
    fn extend(&mut self, columns: Vec<Typed>) {
        let names: Vec<String> = self.columns.iter().map(|column| column.field.name().clone()).collect();
        for column in columns {
            let Some(position) = find_column(names.iter().map(String::as_str), column.field.name()) else {
                self.columns.push(column);
                continue;
            };
            let known = &mut self.columns[position];
            match (&mut known.inferred, column.inferred) {
                (Some(shape), Some(other)) => {
                    shape.join(other);
                    known.field.set_data_type(shape.data_type());
                }
                (Some(_), None) => *known = Typed { inferred: None, ..column },
                (None, _) => {}
            }
        }
    }
}

#[derive(Clone)]
enum File {
    Text(Arc<TextFile>),
    Columnar(Content, SchemaRef, columnar::Adjustment),
}

impl File {
    fn columns(&self) -> Vec<Typed> {
        let typed = |field, inferred| Typed { field, inferred, declared: false };
        match self {
            Self::Columnar(_, schema, _) => {
                schema.fields().iter().map(|field| typed((**field).clone(), None)).collect()
            }
            Self::Text(file) => {
                let shapes =
                    file.columns.iter().map(|(name, seen)| (name, seen.shape(file.spelling(Some(seen)))));
                shapes
                    .map(|(name, shape)| typed(Field::new(name, shape.data_type(), true), Some(shape)))
                    .collect()
            }
        }
    }
}

/// How a set of files will be read.
pub struct Plan {
    files: Vec<(Source, File)>,
    target: Arc<Target>,
    notes: Notes,
}

impl Plan {
    /// Plans to read `sources` into the columns of `table`, or into columns worked out from the files.
    pub fn new(
        sources: &[Source],
        table: Option<&Schema>,
        options: &Options,
        survey: Survey,
    ) -> Result<Self> {
        let fields = table.into_iter().flat_map(|table| table.fields());
        let columns = fields.map(|field| Typed { field: (**field).clone(), inferred: None, declared: false });
        let mut target =
            Target { columns: columns.collect(), is_new: table.is_none(), matching: options.rules.matching };
        let known: Vec<String> = target.columns.iter().map(|column| column.field.name().clone()).collect();
        let notes = Notes::default();
        let mut files = Vec::new();
        for source in sources {
            let open = || match source.clone().identify()? {
                (_, Content::Text) if options.rules.syntax == Some(Syntax::Columnar) => {
                    Err(InputError::new("this is not a Parquet file, as its format says"))
                }
                (source, Content::Text) => {
                    let file =
                        TextFile::survey(&source, options, &known, survey, notes.about(source.name()))?;
                    Ok((source, File::Text(Arc::new(file))))
                }
                _ if matches!(options.rules.syntax, Some(Syntax::Csv | Syntax::Json)) => {
                    Err(InputError::new("this is a Parquet or Arrow file, and its format says otherwise"))
                }
                (source, content) => {
                    let adjustment = columnar::Adjustment::of(&options.rules);
                    let schema = adjustment.schema(columnar::schema(&source, content)?.as_ref());
                    Ok((source, File::Columnar(content, schema, adjustment)))
                }
            };
            let (source, file) = open().map_err(|error| source.explain(error))?;
            if target.is_new {
                target.extend(file.columns());
            }
            files.push((source, file));
        }
        // A JSON key may first appear in any row.
        let is_partial =
            files.iter().any(|(_, file)| matches!(file, File::Text(file) if !file.is_surveyed()));
        if let Err(error) = apply_options(&mut target, options, files.len()) {
            return if is_partial { Self::new(sources, table, options, Survey::Whole) } else { Err(error) };
        }
        for (source, file) in files.iter().filter(|_| options.rules.matching != Matching::Position) {
            review(file, &target, options, &notes.about(source.name()))
                .map_err(|e| e.in_file(source.name()))?;
        }
        Ok(Self { files, target: Arc::new(target), notes })
    }

    /// The columns that the rows are read into. There are none if the files are empty.
    pub fn schema(&self) -> Schema {
        self.target.schema()
    }

    /// The format of the first file.
    pub fn syntax(&self) -> Option<Syntax> {
        self.files
            .first()
            .map(|(_, file)| if let File::Text(file) = file { file.syntax() } else { Syntax::Columnar })
    }

    /// Whether some file may have a row.
    pub fn has_rows(&self) -> bool {
        self.files.iter().any(|(_, file)| !matches!(file, File::Text(file) if !file.has_rows))
    }

    /// The positions of the columns that the files were seen to have.
    pub fn columns_found(&self) -> Vec<usize> {
        let columns = self.files.iter().flat_map(|(_, file)| file.columns());
        columns.filter_map(|column| self.target.find(column.field.name())).collect()
    }

    /// Whether rows that weren't surveyed may have others.
    pub fn may_have_more_columns(&self) -> bool {
        self.files.iter().any(|(_, file)| matches!(file, File::Text(file) if file.may_have_more_columns()))
    }

    /// Whether no file has so much as a header.
    pub fn is_blank(&self) -> bool {
        self.files.iter().all(|(_, file)| file.columns().is_empty())
    }

    /// The files' rows.
    ///
    /// Batches from CSV and JSON have the plan's schema. Those from Parquet and Arrow have its names
    /// and their own types.
    pub fn read(&self, progress: &Progress) -> impl Iterator<Item = Result<RecordBatch>> {
        let batches = self.pieces(progress).map(|piece| Ok(piece?.batch));
        batches.filter(|batch: &Result<RecordBatch>| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
    }

    /// The same with the rows' lines, and with the rows that were set aside. By position, the batches of
    /// Parquet and Arrow files keep their own names.
    pub fn pieces(&self, progress: &Progress) -> impl Iterator<Item = Result<Piece>> + Send + use<> {
        let (target, progress) = (self.target.clone(), progress.clone());
        self.files.clone().into_iter().flat_map(move |(source, file)| {
            let target = target.clone();
            let pieces = match file {
                File::Text(file) => file.read(target, &progress),
                File::Columnar(content, _, adjustment) => {
                    columnar::read(&source, content, &progress).map(|batches| {
                        let piece = |batch| Piece { batch, lines: Vec::new(), rejected: Vec::new() };
                        Box::new(
                            batches.map(move |batch| rename(adjustment.batch(batch?)?, &target).map(piece)),
                        ) as Pieces
                    })
                }
            };
            let pieces = pieces.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
            // A failed fetch must not pass for a bad row, or for the file's end.
            let pieces = pieces.map(Some).chain([None]);
            pieces.filter_map(move |piece| match source.fetch_failure() {
                Some(failure) => Some(Err(failure)),
                None => piece.map(|piece| piece.map_err(|error| error.in_file(source.name()))),
            })
        })
    }

    /// What was assumed or left out so far, which the user should hear of.
    pub fn notes(&self) -> Vec<String> {
        self.notes.all()
    }
}

fn apply_options(target: &mut Target, options: &Options, files: usize) -> Result<()> {
    if target.columns.is_empty() {
        return Ok(());
    }
    if target.is_new && files > 1 {
        target.columns.iter_mut().for_each(|column| column.field.set_nullable(true));
    }
    for (name, data_type) in &options.types {
        let position = target.position(name, |_| false)?;
        let column = &mut target.columns[position];
        if target.is_new {
            column.field.set_data_type(data_type.clone());
        } else if column.field.data_type() != data_type {
            let cause =
                format!("the table has it as {}, and --type can't change that", column.field.data_type());
            return Err(InputError::new(cause).in_column(name));
        }
        (column.inferred, column.declared) = (None, true);
    }
    for name in &options.required {
        let position = target.position(name, |_| false)?;
        target.columns[position].field.set_nullable(false);
    }
    Ok(())
}

/// Checks a file's columns against the target's, and notes what might come as a surprise.
fn review(file: &File, target: &Target, options: &Options, notes: &Notes) -> Result<()> {
    let mut is_taken = vec![false; target.columns.len()];
    for column in file.columns().iter().filter(|column| !target.leaves_out(column.field.name())) {
        let position = target.position(column.field.name(), |position| is_taken[position])?;
        is_taken[position] = true;
    }
    let absent = target.columns.iter().zip(&is_taken).filter(|(_, is_taken)| !**is_taken);
    let absent: Vec<String> = absent.map(|(column, _)| quoted(column.field.name())).collect();
    let is_certain = !matches!(file, File::Text(file) if file.may_have_more_columns());
    if is_certain && !absent.is_empty() && is_taken.contains(&true) {
        notes.add(format!("it lacks {}, so its rows have NULL there", absent.join(", ")));
    }
    let File::Text(file) = file else { return Ok(()) };
    for (name, seen) in &file.columns {
        let Some(column) = target.find(name).map(|position| &target.columns[position]) else { continue };
        let is_text = *column.field.data_type() == DataType::Utf8;
        if let (Some(_), true, Some((line, value))) = (&column.inferred, seen.any_typed, &seen.first_text) {
            notes.add(format!("column {} is text because line {line} has {}", quoted(name), quoted(value)));
        } else if !is_text
            && options.decimal_mark.is_none()
            && seen.clues.spelling().mark == Some(DecimalMark::Comma)
        {
            notes.add("numbers were read with a decimal comma (--decimal says otherwise)");
        }
    }
    Ok(())
}

/// Gives a batch's columns the target's spelling of their names.
fn rename(batch: RecordBatch, target: &Target) -> Result<RecordBatch> {
    if target.matching == Matching::Position {
        return Ok(batch);
    }
    let is_kept = |at: &usize| !target.leaves_out(batch.schema_ref().field(*at).name());
    let batch =
        batch.project(&Vec::from_iter((0..batch.num_columns()).filter(is_kept))).map_err(InputError::new)?;
    let fields = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
        let known = &target.columns[target.position(field.name(), |_| false)?].field;
        if !known.is_nullable() && array.logical_null_count() > 0 {
            return Err(InputError::new("a value is required, and a row has NULL").in_column(field.name()));
        }
        Ok((**field).clone().with_name(known.name()))
    });
    let schema = Schema::new(fields.collect::<Result<Vec<_>>>()?);
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(schema), batch.columns().to_vec(), &rows)
        .map_err(InputError::new)
}
