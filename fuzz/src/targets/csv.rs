//! A byte of options, and then a text file whose dialect, header and types are to be worked out.

use arrow_array::RecordBatch;
use firndb_files::{
    DateOrder, DecimalMark, Error, ErrorKind, Progress, ReadOptions, ReadPlan, Source, Survey,
};

/// Other people's decoders read these.
pub(super) const COLUMNAR: [&[u8]; 3] = [b"PAR1", b"ARROW1", &[0xff; 4]];

pub fn run(input: &[u8]) {
    let Some((&choices, file)) = input.split_first() else { return };
    if COLUMNAR.iter().any(|magic| file.starts_with(magic)) {
        return;
    }
    let (sources, options) = ([Source::spool("input.csv", file).unwrap()], options(choices));
    match (read(&sources, &options, Survey::Start), read(&sources, &options, Survey::Whole)) {
        (Ok(quick), Ok(thorough)) => assert_eq!(quick, thorough),
        (_, Err(error)) => assert!(error.to_string().contains("input.csv"), "{error}"),
        (Err(error), Ok(_)) => assert_eq!(error.kind(), ErrorKind::NeedsWholeSurvey, "{error}"),
    }
}

pub(super) fn options(choices: u8) -> ReadOptions {
    let has = |bit: u8| (choices >> bit) & 1 == 1;
    let mut options = ReadOptions {
        no_header: has(0),
        skip: has(1).then_some(1),
        decimal_mark: has(2).then_some(DecimalMark::Comma),
        date_order: has(3).then_some(DateOrder::DayFirst),
        ..ReadOptions::default()
    };
    options.rules.trims = has(4);
    options.rules.is_ragged = has(5);
    options.rules.is_tolerant = has(6);
    options.rules.quote = has(7).then_some(b'\'');
    options
}

pub(super) fn read(
    sources: &[Source],
    options: &ReadOptions,
    survey: Survey,
) -> Result<Vec<RecordBatch>, Error> {
    let (plan, progress) = (ReadPlan::new(sources, None, options, survey)?, Progress::default());
    let batches = plan.read(&progress).collect::<Result<Vec<RecordBatch>, Error>>()?;
    for batch in &batches {
        assert_eq!(batch.schema().fields(), plan.schema().fields());
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    Ok(batches)
}
