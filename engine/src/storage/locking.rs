//! Taking a folder's locks. A long wait is reported to the user, and can be cancelled.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use super::{Access, Folder, OpenFile};
use crate::base::{Listener, code};
use crate::{Error, ErrorKind, Notice, Result};

/// How often a waiting thread asks whether it is cancelled.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const QUICK_TRIES: u32 = 16;
const QUICK_PAUSE: Duration = Duration::from_micros(50);
const LONG_WAIT: Duration = Duration::from_secs(2);

thread_local! {
    /// The checks of the [`cancellable`] calls that this thread is in, outermost first.
    static CANCEL_CHECKS: RefCell<Vec<Rc<dyn Fn() -> bool>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` so that its waits can be cancelled.
///
/// While a call on this thread waits for another handle, for a commit or for a stream's data, it asks `is_cancelled` twenty
/// times a second. On a yes it fails with [`ErrorKind::Cancelled`], having written nothing.
pub fn cancellable<T>(is_cancelled: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct Scope;
    impl Drop for Scope {
        fn drop(&mut self) {
            let _check = CANCEL_CHECKS.with_borrow_mut(Vec::pop);
        }
    }
    CANCEL_CHECKS.with_borrow_mut(|checks| checks.push(Rc::new(is_cancelled)));
    let _scope = Scope;
    work()
}

/// Whether this thread is inside [`cancellable`], so that a long sleep must be cut into short ones.
pub(crate) fn can_be_cancelled() -> bool {
    CANCEL_CHECKS.with_borrow(|checks| !checks.is_empty())
}

/// Fails if this thread's wait for `awaited` is cancelled.
pub(crate) fn check_cancelled(awaited: impl std::fmt::Display) -> Result<()> {
    // A check may itself call Firn, as a signal handler of Python's can, so the list isn't borrowed meanwhile.
    if CANCEL_CHECKS.with_borrow(Vec::clone).iter().any(|is_cancelled| is_cancelled()) {
        let message = format!("Cancelled while waiting for {awaited}. Nothing was written.");
        return Err(Error::new(ErrorKind::Cancelled, message).with_code(code::CANCELLED));
    }
    Ok(())
}

/// A lock that is held, until this is dropped.
///
/// Each holder opens the lock's file anew, so a child that was forked at any other time has no share in it.
pub(crate) struct Locked(pub OpenFile);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing would not be enough while a child, between its fork and its exec, has the descriptor.
        let _ = self.0.unlock();
    }
}

fn open_lock(folder: &Folder, name: &str) -> Result<OpenFile> {
    match folder.open_if_present(name, Access::Write)? {
        Some(file) => Ok(file),
        None => folder.open(name, Access::Create),
    }
}

/// Takes the lock `name` if it is free.
pub(crate) fn try_lock(folder: &Folder, name: &str) -> Result<Option<Locked>> {
    let file = open_lock(folder, name)?;
    Ok(file.try_lock()?.then(|| Locked(file)))
}

/// A request that is queued for a lock. If the request is dropped, the lock is released as soon as it is granted.
pub(crate) struct Request<T = Locked>(Receiver<Result<T>>);

fn sleeper_panicked() -> Error {
    Error::new(ErrorKind::Io, "The thread that waited for a lock panicked")
}

/// One call's wait for the lock `name`.
pub(crate) struct LockWait<'a> {
    folder: &'a Folder,
    name: &'a str,
    listener: &'a Listener,
    start: Instant,
    is_told: bool,
}

impl<'a> LockWait<'a> {
    pub fn new(folder: &'a Folder, name: &'a str, listener: &'a Listener) -> Self {
        Self { folder, name, listener, start: Instant::now(), is_told: false }
    }

    pub fn lock(&mut self) -> Result<Locked> {
        let mut request = None;
        loop {
            match self.poll(&mut request)? {
                Some(locked) => return Ok(locked),
                None => self.go_on()?,
            }
        }
    }

    /// Waits for the lock for one [`CHECK_INTERVAL`]. If it doesn't come, `request` keeps the place in the queue, and
    /// the caller should call [`go_on`](Self::go_on).
    pub fn poll(&self, request: &mut Option<Request>) -> Result<Option<Locked>> {
        let line = match request.take() {
            Some(request) => request,
            None => {
                let file = open_lock(self.folder, self.name)?;
                // Most waits last for one sync of another writer, and end sooner than a thread could be started.
                for _ in 0..QUICK_TRIES {
                    if file.try_lock()? {
                        return Ok(Some(Locked(file)));
                    }
                    std::thread::sleep(QUICK_PAUSE);
                }
                self.request(move || file.lock().map(|()| Locked(file)))?
            }
        };
        self.receive(line, request)
    }

    /// Waits for a lock that `take` gets by sleeping, where the lock is no plain file's.
    pub fn sleep_in<T: Send + 'static>(
        &mut self,
        take: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut request = Some(self.request(take)?);
        while let Some(line) = request.take() {
            if let Some(locked) = self.receive(line, &mut request)? {
                return Ok(locked);
            }
            self.go_on()?;
        }
        Err(sleeper_panicked())
    }

    /// The system's wait can't be interrupted, and polling alone could lose every turn to writers that sleep in it. So another
    /// thread sleeps there.
    fn request<T: Send + 'static>(
        &self,
        take: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Request<T>> {
        let (sender, taken) = channel();
        let sleeper = std::thread::Builder::new().name("firn-lock".to_owned());
        match sleeper.spawn(move || _ = sender.send(take())) {
            Ok(_) => Ok(Request(taken)),
            Err(error) => Err(Error::io("wait for", &self.folder.path(self.name), &error)),
        }
    }

    /// Gives the lock if it comes soon, and otherwise puts the place in the line back into `request`.
    fn receive<T>(&self, Request(taken): Request<T>, request: &mut Option<Request<T>>) -> Result<Option<T>> {
        match taken.recv_timeout(CHECK_INTERVAL) {
            // The folder may have been replaced during the wait.
            Ok(locked) => self.folder.check_in_place().and(locked).map(Some),
            Err(RecvTimeoutError::Timeout) => {
                *request = Some(Request(taken));
                Ok(None)
            }
            Err(RecvTimeoutError::Disconnected) => Err(sleeper_panicked()),
        }
    }

    /// Reports a long wait to the user, once, and fails if the wait is cancelled.
    pub fn go_on(&mut self) -> Result<()> {
        let path = self.folder.path(self.name);
        if !self.is_told && self.start.elapsed() >= LONG_WAIT {
            self.is_told = true;
            self.listener.tell(&Notice::WaitingForLock(path.clone()));
        }
        check_cancelled(path.display())
    }
}
