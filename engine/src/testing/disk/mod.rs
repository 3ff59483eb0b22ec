//! A disk in memory that keeps only the promises that a real one makes.
//!
//! Each file has the bytes that reads see, and the bytes that would survive a power cut. Until a sync, any
//! sector of any write may land or not, and so may any change of a name. A sync that fails forgets what it had
//! to write, as Linux does, so that the next one succeeds and writes nothing.

mod calls;
mod controls;
mod files;
mod image;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io};

pub use calls::{Call, Fault, Op};
pub use image::{Image, SECTOR};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::prelude::*;

use crate::{Database, Options, Result};

type Trigger = Box<dyn FnMut(usize, &Call) -> bool + Send>;

type Hook = Box<dyn FnMut(&Call) -> bool + Send>;

struct Machine {
    image: Image,
    rng: StdRng,
    calls: Vec<Call>,
    /// The image before each call, while filming.
    film: Option<Vec<Image>>,
    planned: Option<(Trigger, Fault)>,
    hook: Option<Hook>,
    is_dead: bool,
    is_full: bool,
    /// The most bytes that the named files may have together.
    capacity: usize,
    holds_syncs: bool,
    open_files: usize,
    /// Which open file has each inode's lock.
    locks: BTreeMap<usize, usize>,
}

/// A disk in memory that holds one database, and keeps only the promises that a real disk makes.
///
/// Clones are the same disk. Handles that are opened on it share it as processes share a folder.
#[derive(Clone)]
pub struct Disk(Arc<(Mutex<Machine>, Condvar)>);

impl Disk {
    /// An empty disk. `seed` decides the IDs that a database on it draws.
    pub fn new(seed: u64) -> Self {
        let machine = Machine {
            image: Image::default(),
            rng: StdRng::seed_from_u64(seed),
            calls: Vec::new(),
            film: None,
            planned: None,
            is_dead: false,
            is_full: false,
            capacity: usize::MAX,
            hook: None,
            holds_syncs: false,
            open_files: 0,
            locks: BTreeMap::new(),
        };
        Self(Arc::new((Mutex::new(machine), Condvar::new())))
    }

    /// Opens the database on this disk, as [`Database::open_with`] opens one in a folder.
    pub fn open(&self, options: Options) -> Result<Database> {
        // A process that has died gives no notice of the calls that then fail.
        let (disk, listener) = (self.clone(), options.listener.clone());
        let options = options.on_notice(move |notice| {
            if !disk.is_dead() {
                listener.tell(notice);
            }
        });
        Database::open_on(Arc::new(self.clone()), options)
    }

    /// Another disk, with what a power cut at this moment could leave. `seed` decides which of the sectors and names that
    /// weren't synced have landed. This disk goes on as it was.
    #[must_use]
    pub fn after_power_cut(&self, seed: u64) -> Self {
        self.image().cut_power(seed)
    }

    /// While the disk is full, no file can be made or grow.
    pub fn set_full(&self, is_full: bool) {
        self.machine().is_full = is_full;
    }

    /// Makes the disk as large as its files are now, and `free` bytes more.
    pub fn limit_space(&self, free: usize) {
        let mut machine = self.machine();
        machine.capacity = machine.image.used_bytes() + free;
    }

    /// The length of all its files together.
    pub fn used_bytes(&self) -> usize {
        self.machine().image.used_bytes()
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.0.lock()
    }

    /// Counts a call, and gives the fault that is planned for it, if any.
    fn attempt(&self, op: Op, name: &str) -> (MutexGuard<'_, Machine>, Option<Fault>) {
        let (hook, call) = (self.machine().hook.take(), Call { op, name: name.to_owned() });
        if let Some(mut hook) = hook
            && !hook(&call)
        {
            self.machine().hook = Some(hook);
        }
        let mut guard = self.machine();
        let machine = &mut *guard;
        machine.film.iter_mut().for_each(|film| film.push(machine.image.clone()));
        let struck = machine.planned.take_if(|(trigger, _)| trigger(machine.calls.len(), &call));
        machine.calls.push(call);
        let fault = struck.map(|(_, fault)| fault);
        if fault == Some(Fault::Death) {
            machine.is_dead = true;
            // A thread that waits for a lock dies too, since the holder can no longer give it up.
            self.0.1.notify_all();
        }
        (guard, fault)
    }

    fn call(&self, op: Op, name: &str) -> io::Result<MutexGuard<'_, Machine>> {
        let (machine, fault) = self.attempt(op, name);
        machine.outcome(fault).map(|()| machine)
    }
}

impl Machine {
    fn outcome(&self, fault: Option<Fault>) -> io::Result<()> {
        match fault {
            _ if self.is_dead => Err(io::Error::other("the process is dead")),
            Some(Fault::Full) => Err(io::ErrorKind::StorageFull.into()),
            Some(_) => Err(io::Error::other("input/output error")),
            None => Ok(()),
        }
    }

    fn grow(&self, bytes: usize) -> io::Result<()> {
        let is_full =
            self.is_full || (self.capacity < usize::MAX && self.image.used_bytes() + bytes > self.capacity);
        self.outcome(is_full.then_some(Fault::Full))
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Disk")
    }
}
