//! What a view's streams and its change tracking ask of the catalog.

use firndb::layer::composite_streams;
use firndb::{Name, ObjectInfo, ObjectKind, StreamInfo, StreamOptions, Transaction, property};
use firndb_query::binder::{Binder, Environment, FUNCTIONS, TIME_ZONE};

use crate::Result;
use crate::objects::properties::Property;

pub(crate) fn create(
    mut binder: Binder,
    transaction: &mut Transaction,
    name: &Name,
    view: &ObjectInfo,
    options: StreamOptions,
    continued: Option<&StreamInfo>,
) -> Result<()> {
    let tracked = binder.tracked_view(view)?;
    if options.is_append_only() {
        tracked.require_appends()?;
    }
    composite_streams::create(transaction, name, view, &tracked.under, options, tracked.has_join())?;
    transaction.set_property(ObjectKind::Stream, name, FUNCTIONS, tracked.functions.as_deref())?;
    // A stream that starts at the offset of another goes on with the other's deliveries, so it takes the other's zone.
    let inherited = continued.and_then(|stream| stream.properties().get(TIME_ZONE));
    let zone = inherited.unwrap_or(&binder.context.zone_name);
    Ok(transaction.set_property(ObjectKind::Stream, name, TIME_ZONE, Some(zone))?)
}

/// Turns change tracking on for all that a view reads, if these properties turn it on for the view.
pub(crate) fn spread_tracking(
    environment: &dyn Environment,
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
    let view = transaction.object(kind, name)?;
    let under = Binder::without_statement(environment, transaction).under_view(&view)?;
    for object in under {
        transaction.set_property(object.kind(), object.name(), property::CHANGE_TRACKING, Some("true"))?;
    }
    Ok(())
}
