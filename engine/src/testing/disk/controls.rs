//! The finer controls of a disk, for Firn's own tests. They name the engine's files and calls, which may change.

use std::sync::Arc;

use super::image::{Inode, put};
use super::{Call, Disk, Fault, Image};

#[doc(hidden)]
impl Disk {
    pub fn image(&self) -> Image {
        self.machine().image.clone()
    }

    pub fn call_count(&self) -> usize {
        self.machine().calls.len()
    }

    pub fn open_files(&self) -> usize {
        self.machine().open_files
    }

    pub fn calls_since(&self, count: usize) -> Vec<Call> {
        self.machine().calls[count..].to_vec()
    }

    /// The image before each call that `work` makes, and the one after the last.
    pub fn film(&self, work: impl FnOnce()) -> Vec<Image> {
        self.machine().film = Some(Vec::new());
        work();
        let mut film = self.machine().film.take().unwrap();
        film.push(self.image());
        film
    }

    /// Brings `fault` upon the first call that `trigger` picks, given its number.
    pub fn plan(&self, fault: Fault, trigger: impl FnMut(usize, &Call) -> bool + Send + 'static) {
        self.machine().planned = Some((Box::new(trigger), fault));
    }

    pub fn has_struck(&self) -> bool {
        self.machine().planned.is_none()
    }

    /// Lets a new process start, and says whether the last one had died.
    pub fn revive(&self) -> bool {
        std::mem::take(&mut self.machine().is_dead)
    }

    pub fn is_dead(&self) -> bool {
        self.machine().is_dead
    }

    /// Runs `hook` ahead of each call until it gives true. It may use the disk itself.
    pub fn before_calls(&self, hook: impl FnMut(&Call) -> bool + Send + 'static) {
        self.machine().hook = Some(Box::new(hook));
    }

    pub fn is_locked(&self, name: &str) -> bool {
        let machine = self.machine();
        machine.locks.contains_key(&machine.image.find(name).unwrap())
    }

    /// Drops the pages of a file that count as clean from memory. Those of a failed sync do.
    pub fn evict(&self, name: &str) {
        let image = &mut self.machine().image;
        let inode = image.find(name).unwrap();
        let Inode { cached, stored, unsynced } = &mut image.inodes[inode];
        *cached = Arc::clone(stored);
        unsynced.iter().for_each(|(offset, bytes)| put(cached, *offset, bytes));
    }

    /// While syncs are held, a file's sync doesn't return.
    pub fn hold_syncs(&self, hold: bool) {
        self.machine().holds_syncs = hold;
        self.0.1.notify_all();
    }

    pub fn names(&self, prefix: &str) -> Vec<String> {
        self.machine().image.names.keys().filter(|name| name.starts_with(prefix)).cloned().collect()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        let image = &self.machine().image;
        image.inodes[image.find(name).unwrap()].cached.to_vec()
    }

    /// Puts other bytes under a name, durably.
    pub fn replace(&self, name: &str, bytes: Vec<u8>) {
        let (image, bytes) = (&mut self.machine().image, Arc::new(bytes));
        let inode = image.find(name).unwrap_or_else(|_| image.create(name));
        image.stored_names.insert(name.to_owned(), inode);
        image.inodes[inode] = Inode { cached: Arc::clone(&bytes), stored: bytes, unsynced: Vec::new() };
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(name);
        edit(&mut bytes);
        self.replace(name, bytes);
    }
}
