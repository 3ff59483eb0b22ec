//! What a disk holds, and what of that would survive a power cut.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use rand::prelude::*;

use super::Disk;

/// The most bytes that land together or not at all.
pub const SECTOR: usize = 512;

#[derive(Clone, Default)]
pub(super) struct Inode {
    pub(super) cached: Arc<Vec<u8>>,
    pub(super) stored: Arc<Vec<u8>>,
    /// The whole sectors that each unsynced write touched, as it left them.
    pub(super) unsynced: Vec<(usize, Bytes)>,
}

pub(super) fn put(file: &mut Arc<Vec<u8>>, offset: usize, bytes: &[u8]) {
    let file = Arc::make_mut(file);
    if let Some(missing) = (offset + bytes.len()).checked_sub(file.len()) {
        file.extend_from_slice(&vec![0; missing]);
    }
    file[offset..offset + bytes.len()].copy_from_slice(bytes);
}

impl Inode {
    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) {
        put(&mut self.cached, offset, bytes);
        let start = offset - offset % SECTOR;
        let end = (offset + bytes.len()).next_multiple_of(SECTOR).min(self.cached.len());
        self.unsynced.push((start, Bytes::copy_from_slice(&self.cached[start..end])));
    }

    pub(super) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|(offset, bytes)| put(&mut self.stored, offset, &bytes));
    }

    pub(super) fn sync_in_part(&mut self, rng: &mut StdRng) {
        let share = [0.0, 0.5, 0.9, 1.0][rng.random_range(0..4)];
        for (offset, bytes) in self.unsynced.drain(..) {
            for (nth, sector) in bytes.chunks(SECTOR).enumerate().filter(|_| rng.random_bool(share)) {
                put(&mut self.stored, offset + nth * SECTOR, sector);
            }
        }
    }
}

/// One name goes and one comes, together or not at all.
#[derive(Clone)]
pub(super) struct NameChange {
    pub(super) folder: String,
    unlink: Option<String>,
    link: Option<(String, usize)>,
}

impl NameChange {
    pub(super) fn apply(&self, names: &mut BTreeMap<String, usize>) {
        self.unlink.iter().for_each(|name| _ = names.remove(name));
        names.extend(self.link.clone());
    }
}

fn folder_of(name: &str) -> &str {
    name.split_once('/').map_or("", |(folder, _)| folder)
}

/// All that is on the disk or on its way there, at one moment.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Image {
    pub(super) inodes: Vec<Inode>,
    pub(super) names: BTreeMap<String, usize>,
    pub(super) stored_names: BTreeMap<String, usize>,
    pub(super) unsynced_names: Vec<NameChange>,
}

impl Image {
    /// One of the disks that a power cut at this moment could leave.
    pub fn cut_power(&self, seed: u64) -> Disk {
        let (mut image, mut rng) = (self.clone(), StdRng::seed_from_u64(seed));
        image.inodes.iter_mut().for_each(|inode| inode.sync_in_part(&mut rng));
        for change in self.unsynced_names.iter().filter(|_| rng.random()) {
            change.apply(&mut image.stored_names);
        }
        image.restart(seed)
    }

    /// The disk that a power cut leaves if nothing unsynced lands.
    pub fn lose_unsynced(&self) -> Disk {
        self.clone().restart(self.inodes.len() as u64)
    }

    fn restart(mut self, seed: u64) -> Disk {
        for inode in &mut self.inodes {
            (inode.cached, inode.unsynced) = (Arc::clone(&inode.stored), Vec::new());
        }
        (self.names, self.unsynced_names) = (self.stored_names.clone(), Vec::new());
        self.boot(seed)
    }

    /// A disk with this image, on which no file is open.
    pub(in crate::testing) fn boot(mut self, seed: u64) -> Disk {
        // No later boot draws the IDs of an earlier one.
        let boot = self.inodes.len() as u64 + 1;
        self.inodes.push(Inode::default());
        let disk = Disk::new(seed ^ (boot << 32));
        disk.machine().image = self;
        disk
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.names.values().map(|inode| self.inodes[*inode].cached.len()).sum()
    }

    pub(super) fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub(super) fn change_name(&mut self, unlink: Option<&str>, link: Option<(&str, usize)>) {
        let change = NameChange {
            folder: folder_of(unlink.or(link.map(|(name, _)| name)).unwrap()).to_owned(),
            unlink: unlink.map(str::to_owned),
            link: link.map(|(name, inode)| (name.to_owned(), inode)),
        };
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    pub(super) fn create(&mut self, name: &str) -> usize {
        self.inodes.push(Inode::default());
        self.change_name(None, Some((name, self.inodes.len() - 1)));
        self.inodes.len() - 1
    }
}
