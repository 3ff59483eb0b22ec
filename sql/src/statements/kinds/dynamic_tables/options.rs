//! The options of CREATE and ALTER DYNAMIC TABLE.

use firndb::code;
use firndb::layer::definitions::{DynamicTable, RefreshMode};
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::binder::settings::{self, Given, bad_value};
use firndb_query::syntax::Setting;

use crate::{Error, Result};

const OPTIONS: [&str; 6] =
    ["TARGET_LAG", "REFRESH_MODE", "INITIALIZE", "SCHEDULER", "WAREHOUSE", "INITIALIZATION_WAREHOUSE"];
const MODES: [(&str, RefreshMode); 4] = [
    ("AUTO", RefreshMode::Auto),
    ("INCREMENTAL", RefreshMode::Incremental),
    ("FULL", RefreshMode::Full),
    ("ADAPTIVE", RefreshMode::Adaptive),
];
/// The units of a lag, each with its milliseconds.
const UNITS: [(&str, u64); 5] =
    [("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000), ("millisecond", 1)];
const LONGEST_LAG: u64 = 365 * UNITS[0].1;
const LAGS: &str = "DOWNSTREAM, or a whole number of milliseconds, seconds, minutes, hours or days, from '0 seconds' to '365 days'";

pub(crate) fn is_option(setting: &Setting) -> bool {
    OPTIONS.contains(&setting.name.as_str())
}

pub(crate) fn mode_word(mode: RefreshMode) -> &'static str {
    MODES.iter().find(|(_, known)| *known == mode).map_or("", |(word, _)| word)
}

fn milliseconds(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (count, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let (count, unit) = (count.parse::<u64>().ok()?, unit.trim_start());
    let known = UNITS.iter().find(|(name, _)| unit.strip_suffix('s').unwrap_or(unit) == *name);
    let scale = known.map(|(_, scale)| *scale).or((count == 0 && unit.is_empty()).then_some(1))?;
    count.checked_mul(scale).filter(|lag| *lag <= LONGEST_LAG)
}

/// A table's TARGET_LAG, in the largest unit that gives a whole number.
pub(crate) fn shown_lag(definition: &DynamicTable) -> Option<String> {
    let Some(lag) = definition.lag else { return definition.is_scheduled.then(|| "DOWNSTREAM".to_owned()) };
    let (unit, scale) = UNITS
        .into_iter()
        .find(|(_, scale)| lag >= *scale && lag.is_multiple_of(*scale))
        .unwrap_or(("second", 1000));
    Some(format!("{} {unit}{}", lag / scale, if lag == scale { "" } else { "s" }))
}

/// Applies the options to a definition. That of a new table is unscheduled, so it needs a lag like one that is being enabled.
pub(super) fn apply(
    binder: &mut Binder,
    definition: &mut DynamicTable,
    given: Given,
    is_new: bool,
) -> Result<()> {
    if let Some(unset) =
        given.0.iter().find(|it| is_option(it) && it.value.is_none() && !it.name.ends_with("WAREHOUSE"))
    {
        return Err(Error::compilation(format!("{} can't be unset: set it to another value.", unset.name))
            .at(unset.place));
    }
    let choose =
        |word: &str, choices: [&str; 2]| choices.iter().position(|choice| *choice == word).map(|at| at == 0);
    let mode = |word: &str| MODES.iter().find(|(known, _)| *known == word).map(|(_, mode)| *mode);
    if let Some(mode) = given.parsed(binder, ("REFRESH_MODE", "AUTO, INCREMENTAL, FULL or ADAPTIVE"), mode)? {
        definition.mode = mode;
    }
    let initialize = |word: &str| choose(word, ["ON_SCHEDULE", "ON_CREATE"]);
    match given.parsed(binder, ("INITIALIZE", "ON_CREATE or ON_SCHEDULE"), initialize)? {
        Some(_) if !is_new => {
            return Err(Error::compilation("INITIALIZE can only be given when a table is created."));
        }
        Some(is_on_schedule) => definition.is_filled_on_schedule = is_on_schedule,
        None => {}
    }
    if let Some(setting) = given.get("WAREHOUSE") {
        definition.warehouse = settings::text(binder, setting)?;
    }
    let scheduler = given
        .parsed(binder, ("SCHEDULER", "ENABLE or DISABLE"), |word| choose(word, ["ENABLE", "DISABLE"]))?;
    match (given.get("TARGET_LAG").zip(given.text(binder, "TARGET_LAG")?), scheduler) {
        (Some((setting, _)), Some(false)) => {
            return Err(
                Error::compilation("A table with SCHEDULER = DISABLE has no TARGET_LAG.").at(setting.place)
            );
        }
        (Some((_, text)), _) if text.eq_ignore_ascii_case("DOWNSTREAM") => {
            (definition.lag, definition.is_scheduled) = (None, true)
        }
        (Some((setting, text)), _) => {
            let lag = milliseconds(&text).ok_or_else(|| bad_value(setting, &text, LAGS))?;
            (definition.lag, definition.is_scheduled) = (Some(lag), true);
        }
        (None, Some(false)) => (definition.lag, definition.is_scheduled) = (None, false),
        (None, scheduler) if !definition.is_scheduled && (is_new || scheduler.is_some()) => {
            let message = "Missing option TARGET_LAG: give one such as '1 minute' or DOWNSTREAM, or else SCHEDULER = DISABLE.";
            return Err(Error::new(code::BAD_OPTION_VALUE, message));
        }
        (None, _) => {}
    }
    Ok(())
}
