//! The time zone in which a stream works out its view.
//!
//! A consumer matches a DELETE with the INSERT that it got earlier, so both must have the same values, whichever
//! sessions read them. The zone is the only setting of a session that a trackable view can depend on.

use firndb::{Name, ObjectKind, StreamInfo, Transaction};

use crate::Result;
use crate::binder::Binder;
use crate::catalog::view_streams::{TIME_ZONE, time_zone_of_stream};

impl Binder<'_> {
    /// Gives a new stream the session's zone. One that starts at the offset of another goes on with that one's
    /// deliveries, so it takes that one's zone.
    pub fn record_zone(
        &self,
        transaction: &mut Transaction,
        stream: &Name,
        continued: Option<&StreamInfo>,
    ) -> Result<()> {
        let inherited = continued.and_then(|stream| stream.properties().get(TIME_ZONE));
        let zone = inherited.unwrap_or(&self.context.zone_name);
        Ok(transaction.set_property(ObjectKind::Stream, stream, TIME_ZONE, Some(zone))?)
    }

    /// Binds in the stream's zone. The rest of the statement stays in the session's.
    pub(super) fn in_zone_of<T>(
        &mut self,
        stream: &StreamInfo,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (zone, outer) = (time_zone_of_stream(stream), self.context.clone());
        if zone != outer.zone_name && !stream.properties().contains_key(TIME_ZONE) {
            let (name, wanted) = (stream.name(), &outer.zone_name);
            self.session.notice(format!(
                "Stream {name} has no time zone of its own, so its view is worked out in {zone}. To give it {wanted} \
                 and keep its offset, replace it in this session with AT (STREAM => '{name}')."
            ));
        }
        (self.context.zone, self.context.zone_name) = (zone.parse()?, zone.to_owned());
        let bound = bind(self);
        self.context = outer;
        bound
    }
}
