//! Turns: how a write that keeps losing conflicts gets to finish, whichever processes it loses to.
//!
//! The loser locks a file for each object that it writes, and notes there when its turn ends. A commit that could make it
//! lose again waits for that. The end bounds the wait if the holder is stopped, and the lock ends it if the holder dies.
//! A turn only delays commits. The conflict rules alone keep them correct, so a turn's file that can't be used is ignored.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use firndb_format::ObjectId;

use crate::Result;
use crate::base::clock::timestamp;
use crate::engine::Engine;
use crate::storage::{Access, CHECK_INTERVAL, LockWait, Locked, OpenFile, layout, try_lock};

const PAUSES: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(4)];

thread_local! {
    /// The turns that this thread holds. Its other transactions don't wait for them, which would be to wait for itself.
    static HELD: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// What a turn's file says. All zeros is no turn.
#[derive(Clone, Copy, Default)]
struct Claim {
    holder: u64,
    /// The end, in microseconds by the system's clock. A database's own clock may stand still.
    until: i64,
    stops_appends: bool,
}

impl Claim {
    const BYTES: usize = 17;

    fn encode(self) -> Vec<u8> {
        [&self.holder.to_le_bytes()[..], &self.until.to_le_bytes(), &[self.stops_appends.into()]].concat()
    }

    /// The claim in a file, unless its time is up.
    fn running_in(file: &OpenFile) -> Option<Self> {
        let mut bytes = [0; Self::BYTES];
        let (holder, rest) = file.read_into(&mut bytes, 0).ok()?.split_first_chunk()?;
        let (until, flag) = rest.split_first_chunk()?;
        let claim = Self {
            holder: u64::from_le_bytes(*holder),
            until: i64::from_le_bytes(*until),
            stops_appends: flag == [1],
        };
        (claim.until > timestamp(SystemTime::now()).0).then_some(claim)
    }
}

/// An object that a transaction writes.
#[derive(Clone, Copy)]
pub(crate) struct Contested {
    pub object: ObjectId,
    /// Whether the write only appends, and so can't make another lose unless that one `loses_to_appends`.
    pub only_appends: bool,
    pub loses_to_appends: bool,
}

/// The turns that one write holds. They end when this is dropped, on the thread that took them.
#[derive(Default)]
pub(crate) struct Turns {
    holder: u64,
    files: BTreeMap<ObjectId, Locked>,
}

impl Turns {
    /// Takes the turns at these objects for `allowance` from now, after any that another has. It goes without a turn
    /// whose holder has overstayed.
    pub fn take(&mut self, engine: &Engine, objects: &[Contested], allowance: Duration) -> Result<()> {
        if self.holder == 0 {
            self.holder = engine.folder.random()? | 1;
            HELD.with_borrow_mut(|held| held.push(self.holder));
        }
        for Contested { object, .. } in objects {
            let (name, mut may_come) = (layout::turn(*object), !self.files.contains_key(object));
            while may_come {
                match try_lock(&engine.folder, &name) {
                    Ok(None) => may_come = wait_for_holder(engine, *object, false)?,
                    locked => {
                        self.files.extend(locked.ok().flatten().map(|locked| (*object, locked)));
                        break;
                    }
                }
            }
            // The turn starts at once, since the next object may keep this write waiting.
            self.claim(objects, allowance);
        }
        Ok(())
    }

    fn claim(&self, objects: &[Contested], allowance: Duration) {
        let until = timestamp(SystemTime::now() + allowance).0;
        for Contested { object, loses_to_appends, .. } in objects {
            if let Some(Locked(file)) = self.files.get(object) {
                let _ = file.write_at(
                    &Claim { holder: self.holder, until, stops_appends: *loses_to_appends }.encode(),
                    0,
                );
            }
        }
    }
}

impl Drop for Turns {
    fn drop(&mut self) {
        for Locked(file) in self.files.values() {
            let _ = file.write_at(&Claim::default().encode(), 0);
        }
        if self.holder != 0 {
            HELD.with_borrow_mut(|held| held.retain(|holder| *holder != self.holder));
        }
    }
}

/// Waits until the turn that another write has at an object is over, and says whether there was one.
pub(crate) fn wait_for_holder(engine: &Engine, object: ObjectId, only_appends: bool) -> Result<bool> {
    let name = layout::turn(object);
    let Ok(Some(file)) = engine.folder.open_if_present(&name, Access::Read) else { return Ok(false) };
    let is_in_the_way = |claim: &Claim| {
        (claim.stops_appends || !only_appends) && !HELD.with_borrow(|held| held.contains(&claim.holder))
    };
    let Some(first) = Claim::running_in(&file).filter(is_in_the_way) else { return Ok(false) };
    let mut wait = LockWait::new(&engine.folder, &name, &engine.options.listener);
    let (mut pause, mut next_check) = (PAUSES[0], Instant::now() + CHECK_INTERVAL);
    // A later holder is not waited for, so that a row of them can't keep this write out.
    while Claim::running_in(&file).is_some_and(|claim| claim.holder == first.holder) {
        if file.try_lock().unwrap_or(true) {
            let _ = file.unlock();
            break;
        }
        std::thread::sleep(pause);
        pause = PAUSES[1].min(pause * 2);
        if Instant::now() >= next_check {
            wait.go_on()?;
            next_check = Instant::now() + CHECK_INTERVAL;
        }
    }
    Ok(true)
}
