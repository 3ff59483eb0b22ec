//! The disk as the engine sees it: a folder and its open files.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rand::Rng;

use super::{Disk, Machine, Op};
use crate::storage::{Access, File, Storage, Watch};

impl Storage for Disk {
    fn root(&self) -> &Path {
        Path::new("disk")
    }

    fn create_root(&self) -> io::Result<()> {
        self.call(Op::Create, "").map(drop)
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let creating = matches!(access, Access::Create | Access::CreateNew);
        let mut machine = self.call(if creating { Op::Create } else { Op::Open }, name)?;
        let inode = match machine.image.find(name) {
            Ok(_) if access == Access::CreateNew => return Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) if creating => machine.grow(1).map(|()| machine.image.create(name))?,
            found => found?,
        };
        machine.open_files += 1;
        let (disk, name, id) = (self.clone(), name.to_owned(), machine.calls.len());
        Ok(Box::new(OpenFile { disk, name, inode, access, id }))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let machine = self.call(Op::List, folder)?;
        let entries = machine.image.names.keys().filter_map(|name| match folder {
            "" => name.split('/').next(),
            _ => name.strip_prefix(folder)?.strip_prefix('/'),
        });
        let mut entries: Vec<_> = entries.map(str::to_owned).collect();
        entries.dedup();
        Ok(entries)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let image = &mut self.call(Op::Rename, to)?.image;
        image.find(from).map(|inode| image.change_name(Some(from), Some((to, inode))))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let image = &mut self.call(Op::Remove, name)?.image;
        image.find(name).map(|_| image.change_name(Some(name), None))
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let image = &mut self.call(Op::SyncFolder, folder)?.image;
        for change in image.unsynced_names.extract_if(.., |change| change.folder == folder) {
            change.apply(&mut image.stored_names);
        }
        Ok(())
    }

    fn watch(&self, _: &str) -> Box<dyn Watch + '_> {
        Box::new(self.clone())
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.machine().rng.random())
    }
}

impl Watch for Disk {
    fn wait(&mut self, limit: Duration) {
        std::thread::sleep(limit.min(Duration::from_millis(1)));
    }
}

struct OpenFile {
    disk: Disk,
    name: String,
    inode: usize,
    access: Access,
    id: usize,
}

impl OpenFile {
    fn content(&self) -> io::Result<Arc<Vec<u8>>> {
        Ok(Arc::clone(&self.disk.call(Op::Read, &self.name)?.image.inodes[self.inode].cached))
    }

    fn take_lock(&self, machine: &mut Machine) -> bool {
        *machine.locks.entry(self.inode).or_insert(self.id) == self.id
    }

    fn release_lock(&self, machine: &mut Machine) {
        machine.locks.retain(|_, holder| *holder != self.id);
        self.disk.0.1.notify_all();
    }
}

impl File for OpenFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.content()?.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        io::Read::read(&mut self.content()?.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert_ne!(self.access, Access::Read, "{} was opened to read", self.name);
        let ((mut machine, fault), offset) = (self.disk.attempt(Op::Write, &self.name), offset as usize);
        let growth = (offset + bytes.len()).saturating_sub(machine.image.inodes[self.inode].cached.len());
        if growth > 0 {
            machine.grow(growth)?;
        }
        // A write that is struck gets part of the way.
        let written = if fault.is_some() { machine.rng.random_range(0..=bytes.len()) } else { bytes.len() };
        if written > 0 && (fault.is_some() || !machine.is_dead) {
            machine.image.inodes[self.inode].write(offset, &bytes[..written]);
        }
        machine.outcome(fault)
    }

    fn sync(&self) -> io::Result<()> {
        let (mut guard, fault) = self.disk.attempt(Op::Sync, &self.name);
        self.disk.0.1.wait_while(&mut guard, |machine| machine.holds_syncs);
        let machine = &mut *guard;
        match fault {
            _ if machine.is_dead => {}
            Some(_) => machine.image.inodes[self.inode].sync_in_part(&mut machine.rng),
            None => machine.image.inodes[self.inode].sync(),
        }
        machine.outcome(fault)
    }

    fn map(&self) -> io::Result<Bytes> {
        Ok(Bytes::copy_from_slice(&self.disk.call(Op::Map, &self.name)?.image.inodes[self.inode].cached))
    }

    fn lock(&self) -> io::Result<()> {
        let mut machine = self.disk.call(Op::Lock, &self.name)?;
        self.disk.0.1.wait_while(&mut machine, |machine| !machine.is_dead && !self.take_lock(machine));
        machine.outcome(None)
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.disk.call(Op::Lock, &self.name).map(|mut machine| self.take_lock(&mut machine))
    }

    fn unlock(&self) -> io::Result<()> {
        self.disk.call(Op::Lock, &self.name).map(|mut machine| self.release_lock(&mut machine))
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let mut machine = self.disk.machine();
        machine.open_files -= 1;
        self.release_lock(&mut machine);
    }
}
