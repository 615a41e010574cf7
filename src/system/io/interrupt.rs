//! Puts off SIGINT, SIGQUIT, SIGTERM and SIGHUP until there is nothing left to clean up.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use libc::c_int;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::{flag, low_level};

#[derive(Default)]
struct Handlers {
    deferrals: Mutex<usize>,
    /// No deferral is alive, so a signal ends the program at once.
    is_fatal: Arc<AtomicBool>,
    /// The signal that came, or 0.
    pending: Arc<AtomicUsize>,
}

static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
    let handlers = Handlers::default();
    for signal in [SIGINT, SIGQUIT, SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal)) {
        // A signal that cannot be handled still ends the program.
        let _ = flag::register_usize(signal, Arc::clone(&handlers.pending), signal as usize);
        let _ = flag::register_conditional_default(signal, Arc::clone(&handlers.is_fatal));
    }
    handlers
});

/// While one is alive, a signal is only noted. When the last is dropped, the program dies by that signal.
#[must_use]
pub struct Deferral(());

pub fn defer() -> Deferral {
    let mut deferrals = HANDLERS.deferrals.lock().unwrap_or_else(PoisonError::into_inner);
    *deferrals += 1;
    HANDLERS.is_fatal.store(false, SeqCst);
    Deferral(())
}

impl Deferral {
    /// Whether a signal has come, so that the work in hand should be given up.
    pub fn is_interrupted(&self) -> bool {
        HANDLERS.pending.load(SeqCst) != 0
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        let mut deferrals = HANDLERS.deferrals.lock().unwrap_or_else(PoisonError::into_inner);
        *deferrals -= 1;
        HANDLERS.is_fatal.store(*deferrals == 0, SeqCst);
        if *deferrals == 0 && self.is_interrupted() {
            let _ = low_level::emulate_default_handler(HANDLERS.pending.load(SeqCst) as c_int);
        }
    }
}

/// As under nohup, whose choice stands.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid sigaction, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
