//! Reads where another thread is, without changing what it does.
//!
//! A thread that waits is not touched: Linux gives its system call and its stack pointer, and its stack
//! stands still. A thread that runs [copies its own](super::raw::interrupt).

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use super::operator::Memory;
use super::raw::interrupt::{Snapshot, Thread, extent};
use super::unwind::Unwinder;

/// How long a running thread is given to come to a tick of the kernel's.
const PATIENCE: Duration = Duration::from_millis(40);

/// Whether this kernel keeps the signal of a CPU timer out of system calls.
static CAN_INTERRUPT: LazyLock<bool> = LazyLock::new(|| {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers = release.split(['.', '-']).map_while(|number| number.trim().parse::<u32>().ok());
    numbers.take(2).ge([5, 10])
});

/// A thread that can be sampled.
#[derive(Debug)]
pub(super) struct Target {
    thread: Thread,
    /// Its folder in `/proc`.
    task: PathBuf,
    /// Some address in its stack.
    on_stack: u64,
}

impl Target {
    pub fn this_thread() -> Option<Self> {
        let task = std::fs::canonicalize("/proc/thread-self").ok()?;
        let on_stack = std::ptr::from_ref(std::hint::black_box(&task)).addr() as u64;
        Some(Self { thread: Thread::current()?, task, on_stack })
    }

    fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.task.join(file)).ok()
    }

    /// The values in its `status` whose names end in `name`.
    fn status(&self, name: &str) -> Option<Vec<String>> {
        let status = self.read("status")?;
        let fields = status.lines().filter_map(|line| line.split_once(':'));
        Some(
            fields
                .filter(|(key, _)| key.ends_with(name))
                .map(|(_, value)| value.trim().into())
                .collect(),
        )
    }
}

pub(super) struct Sample {
    /// Return addresses, innermost first.
    pub addresses: Vec<usize>,
    /// The one in which it waits.
    pub system_call: Option<String>,
}

#[derive(Default)]
pub(super) struct Sampler {
    unwinder: Unwinder,
}

impl Sampler {
    /// `None` if the thread did not stay as it was, waiting or running, for long enough.
    pub fn sample(&mut self, target: &Target) -> Option<Sample> {
        let memory = Memory::open()?;
        self.unwinder.read_mappings()?;
        let stack_end = self.unwinder.end_of_mapping(target.on_stack)?;
        let switches = target.status("ctxt_switches")?;
        let state = target.read("syscall")?;
        // Either "running", or a call's number, its arguments, and the stack and instruction pointers.
        let [number, .., sp, ip] = Vec::from_iter(state.split_whitespace())[..] else {
            let blocked = u64::from_str_radix(target.status("SigBlk")?.first()?, 16).ok()?;
            let interrupt = || target.thread.interrupt(&memory.0, stack_end, blocked, PATIENCE);
            let snapshot = CAN_INTERRUPT.then(interrupt)??;
            return Some(Sample {
                addresses: self.unwinder.walk(&snapshot, &memory),
                system_call: None,
            });
        };
        let [sp, ip] =
            [sp, ip].map(|hex| u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok());
        let (start, bytes) = extent(sp?, stack_end);
        let stack = memory.read(start, bytes);
        if target.read("syscall")? != state || target.status("ctxt_switches")? != switches {
            return None;
        }
        let words = stack.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        let snapshot = Snapshot { ip: ip?, sp: sp?, bp: None, start, words };
        let system_call = number.parse().ok().and_then(name_of_call);
        Some(Sample { addresses: self.unwinder.walk(&snapshot, &memory), system_call })
    }
}

/// `None` for a thread that waits in none, as for a page of memory.
fn name_of_call(number: libc::c_long) -> Option<String> {
    macro_rules! names {
        ($($call:ident)*) => { [$((libc::$call, stringify!($call))),*] };
    }
    let names = names!(SYS_futex SYS_nanosleep SYS_clock_nanosleep SYS_poll SYS_ppoll SYS_select
        SYS_pselect6 SYS_epoll_wait SYS_epoll_pwait SYS_read SYS_readv SYS_pread64 SYS_write SYS_writev
        SYS_pwrite64 SYS_recvfrom SYS_recvmsg SYS_sendto SYS_sendmsg SYS_accept SYS_accept4 SYS_connect
        SYS_openat SYS_flock SYS_fcntl SYS_fsync SYS_fdatasync SYS_wait4 SYS_waitid SYS_io_uring_enter);
    match names.iter().find(|(known, _)| *known == number) {
        Some((_, name)) => Some(name.trim_start_matches("SYS_").into()),
        None => (number >= 0).then(|| format!("system call {number}")),
    }
}
