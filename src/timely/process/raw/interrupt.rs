//! Has a running thread copy its registers and its stack, in a signal handler.
//!
//! A signal makes `poll`, a socket's read and others fail with `EINTR`, and a thread may enter one at any
//! moment. So the signal comes from a timer of the thread's own CPU time. From version 5.10, Linux
//! expires those only as the thread returns to user space, where no call can be cut short.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::time::{Duration, Instant};

use crate::sync::lock;

/// The most of a stack that is copied.
pub(crate) const STACK_BYTES: u64 = 512 << 10;
/// A function may keep this much below its stack pointer.
const RED_ZONE: u64 = 128;

/// The id of the thread that is to make a copy, or one of these three.
static STATE: AtomicI32 = AtomicI32::new(IDLE);
const IDLE: i32 = 0;
const COPYING: i32 = -1;
const COPIED: i32 = -2;

/// What the handler is given: `/proc/self/mem`, and where the stack ends.
static MEMORY: AtomicI32 = AtomicI32::new(-1);
static STACK_END: AtomicU64 = AtomicU64::new(0);
/// What it gives: the instruction, stack and base pointers, and the first `COPIED_BYTES` of `STACK`.
static REGISTERS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
static COPIED_BYTES: AtomicU64 = AtomicU64::new(0);
static STACK: [AtomicU64; STACK_BYTES as usize / 8] = [const { AtomicU64::new(0) }; _];

/// A thread of this process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Thread {
    pub id: libc::pid_t,
    cpu_clock: libc::clockid_t,
}

/// A thread's registers, and the words of its stack from the address `start`.
pub(crate) struct Snapshot {
    pub ip: u64,
    pub sp: u64,
    pub bp: Option<u64>,
    pub start: u64,
    pub words: Vec<u64>,
}

/// Where the copy of a stack starts, and its bytes.
pub(crate) fn extent(sp: u64, stack_end: u64) -> (u64, u64) {
    let start = sp.saturating_sub(RED_ZONE) & !7;
    (start, stack_end.wrapping_sub(start).min(STACK_BYTES))
}

fn this_thread_id() -> libc::pid_t {
    // SAFETY: It has no arguments, and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// It takes no lock and does not allocate. The kernel reads the stack, so a bad address is only an error.
extern "C" fn handle(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    if STATE.compare_exchange(this_thread_id(), COPYING, Acquire, Relaxed).is_err() {
        return;
    }
    // SAFETY: Under `SA_SIGINFO`, the kernel passes the interrupted context.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let values =
        [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|at| registers[at as usize] as u64);
    let (start, bytes) = extent(values[1], STACK_END.load(Relaxed));
    // SAFETY: `STACK` is writable and has room for `bytes`, and nothing else uses it while the state is
    // `COPYING`. The file stays open until that ends. `errno` is this thread's own, and is put back.
    let copied = unsafe {
        let errno = *libc::__errno_location();
        let copied =
            libc::syscall(libc::SYS_pread64, MEMORY.load(Relaxed), STACK.as_ptr(), bytes, start);
        *libc::__errno_location() = errno;
        copied
    };
    for (register, value) in REGISTERS.iter().zip(values) {
        register.store(value, Relaxed);
    }
    COPIED_BYTES.store(copied.max(0) as u64, Relaxed);
    STATE.store(COPIED, Release);
}

/// A real-time signal that is not in the mask `blocked`, and has our handler. One that the host
/// handles or ignores is left alone, also if the host has taken it from us.
fn claim_signal(blocked: u64) -> Option<c_int> {
    // Programs count from either end, and valgrind takes the last.
    let unblocked = (libc::SIGRTMIN() + 8..libc::SIGRTMAX() - 8).rev();
    unblocked.filter(|signal| blocked & 1 << (signal - 1) == 0).find(|&signal| {
        let ours = handle as *const () as libc::sighandler_t;
        // SAFETY: All zeros is a valid `sigaction`, and each pointer is to that local or is null where
        // that is allowed. `handle` has the signature that `SA_SIGINFO` needs, and is safe in a handler.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, null(), &mut action) != 0 {
                return false;
            }
            if action.sa_sigaction != libc::SIG_DFL {
                return action.sa_sigaction == ours;
            }
            action.sa_sigaction = ours;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            // Another handler on top of ours could overflow a small alternate stack.
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(signal, &action, null_mut()) == 0
        }
    })
}

/// Sends one signal, at the thread's next tick on a core, unless it is dropped first.
struct Timer(libc::timer_t);

impl Timer {
    fn start(thread: Thread, signal: c_int) -> Option<Self> {
        // SAFETY: All zeros is valid for both structures, and each pointer is to a local or is null
        // where that is allowed. For a thread that has gone, the calls only fail.
        unsafe {
            let (mut event, mut id): (libc::sigevent, _) = (std::mem::zeroed(), null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = thread.id;
            if libc::timer_create(thread.cpu_clock, &mut event, &mut id) != 0 {
                return None;
            }
            let (timer, mut after): (_, libc::itimerspec) = (Self(id), std::mem::zeroed());
            after.it_value.tv_nsec = 1000;
            (libc::timer_settime(timer.0, 0, &after, null_mut()) == 0).then_some(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: The timer was created, and is deleted once.
        unsafe { libc::timer_delete(self.0) };
    }
}

impl Thread {
    pub fn current() -> Option<Self> {
        let mut cpu_clock = 0;
        // SAFETY: The thread is alive, and the pointer is to a local.
        let error = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock) };
        (error == 0).then(|| Self { id: this_thread_id(), cpu_clock })
    }

    /// `None` if the thread does not run for a tick of the kernel's within `patience`. `memory` is
    /// `/proc/self/mem`, and `blocked` is the thread's mask of signals.
    pub fn interrupt(
        self,
        memory: &File,
        stack_end: u64,
        blocked: u64,
        patience: Duration,
    ) -> Option<Snapshot> {
        let wait = || std::thread::sleep(Duration::from_micros(500));
        self.copy(memory, stack_end, patience, wait, || Timer::start(self, claim_signal(blocked)?))
    }

    /// As [`Self::interrupt`] but at once, which may cut a system call short.
    #[cfg(test)]
    pub fn interrupt_now(self, memory: &File, stack_end: u64) -> Option<Snapshot> {
        self.copy(memory, stack_end, Duration::from_secs(20), std::thread::yield_now, || {
            // SAFETY: It passes no pointer, and the signal has our handler.
            Some(unsafe {
                libc::syscall(libc::SYS_tgkill, std::process::id(), self.id, claim_signal(0)?)
            })
        })
    }

    fn copy<S>(
        self,
        memory: &File,
        stack_end: u64,
        patience: Duration,
        wait: fn(),
        send: impl FnOnce() -> Option<S>,
    ) -> Option<Snapshot> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let (_turn, began) = (lock(&ONE_AT_A_TIME), Instant::now());
        MEMORY.store(memory.as_raw_fd(), Relaxed);
        STACK_END.store(stack_end, Relaxed);
        STATE.store(self.id, Release);
        let sender = send();
        while STATE.load(Acquire) != COPIED {
            let gives_up = sender.is_none() || began.elapsed() > patience;
            if gives_up && STATE.compare_exchange(self.id, IDLE, Relaxed, Relaxed).is_ok() {
                return None;
            }
            wait();
        }
        let [ip, sp, bp] = REGISTERS.each_ref().map(|register| register.load(Relaxed));
        let words = STACK.iter().take(COPIED_BYTES.load(Relaxed) as usize / 8);
        let words = words.map(|word| word.load(Relaxed)).collect();
        Some(Snapshot { ip, sp, bp: Some(bp), start: extent(sp, stack_end).0, words })
    }
}
