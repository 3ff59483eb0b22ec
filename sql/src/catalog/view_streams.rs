//! What a view's streams and its change tracking ask of the catalog.

use firndb::{Name, ObjectInfo, ObjectKind, StreamInfo, StreamOptions, Transaction, property};

use super::settings::Property;
use crate::Result;
use crate::binder::{Binder, Input};
use crate::external::ExternalTable;
use crate::session::Session;
use crate::syntax::Source;

/// The property that holds the zone in which a stream works out its view.
pub(crate) const TIME_ZONE: &str = "time_zone";
/// The zone of a stream that has none recorded. Every session starts in it.
const UNRECORDED: &str = "UTC";

/// The name of the zone in which a stream on a view works out that view.
pub(crate) fn time_zone_of_stream(stream: &StreamInfo) -> &str {
    stream.properties().get(TIME_ZONE).map_or(UNRECORDED, String::as_str)
}

pub(super) fn create(
    mut binder: Binder,
    transaction: &mut Transaction,
    name: &Name,
    view: &ObjectInfo,
    options: StreamOptions,
    continued: Option<&StreamInfo>,
) -> Result<()> {
    let tracked = binder.tracked_view(view)?;
    transaction.create_stream_over(name, view, &tracked.under, options, tracked.has_join())?;
    binder.record_zone(transaction, name, continued)
}

/// Turns change tracking on for all that a view reads, if these properties turn it on for the view.
pub(super) fn spread_tracking(
    session: &Session,
    transaction: &mut Transaction,
    (kind, name): (ObjectKind, &Name),
    properties: &[Property],
) -> Result<()> {
    let turns_on = |(key, value): &Property| {
        key == property::CHANGE_TRACKING
            && value.as_ref().is_some_and(|value| value.eq_ignore_ascii_case("true"))
    };
    if kind != ObjectKind::View || !properties.iter().any(turns_on) {
        return Ok(());
    }
    let (view, source) = (transaction.object(kind, name)?, Source::stored("")?);
    let under =
        Binder::new(session, transaction, Input { source: &source, parameters: &[] }).under_view(&view)?;
    for object in under {
        transaction.set_property(object.kind(), object.name(), property::CHANGE_TRACKING, Some("true"))?;
    }
    Ok(())
}

/// Why a stream can't be read through its view or its external table, which the engine can't tell.
pub(crate) fn problem(session: &Session, stream: &StreamInfo) -> Result<Option<String>> {
    if let Some(table) = stream.source().filter(|source| source.kind() == ObjectKind::ExternalTable) {
        return Ok(ExternalTable::of(&table).err().map(|error| error.to_string()));
    }
    let Some(view) = stream.source().filter(|source| source.kind() == ObjectKind::View) else {
        return Ok(None);
    };
    let source = Source::stored("")?;
    let mut binder = Binder::new(session, stream.snapshot(), Input { source: &source, parameters: &[] });
    Ok(binder.followed_view(stream, &view).err().map(|error| error.to_string()))
}

/// Whether a stream's source is dropped, or anything under that.
pub(crate) fn has_lost_source(stream: &StreamInfo) -> bool {
    stream.source().is_none() || stream.parts().iter().any(has_lost_source)
}
