//! Looking at a thread changes nothing that it does.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{ErrorKind, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::super::operator::Memory;
use super::super::stacks::{Sampler, Target};
use super::allocator::Tracking;
use super::interrupt::Thread;

/// Repeats `work` on a thread for as long as `look` runs, which is given what `introduce` said there.
fn beside<T: Send>(introduce: fn() -> T, work: impl Fn() + Sync, look: impl FnOnce(T)) {
    let (stop, (sender, receiver)) = (AtomicBool::new(false), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            sender.send(introduce()).unwrap();
            while !stop.load(Relaxed) {
                work();
            }
        });
        let looked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            look(receiver.recv().unwrap())
        }));
        stop.store(true, Relaxed);
        looked.unwrap();
    });
}

#[test]
fn a_thread_that_goes_in_and_out_of_waits_never_sees_an_error_or_wakes_early() {
    const WAIT: Duration = Duration::from_millis(1);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    socket.set_read_timeout(Some(WAIT)).unwrap();
    let (mutex, changed) = (Mutex::new(()), Condvar::new());
    let waits: [&(dyn Fn() + Sync); 5] = [
        // SAFETY: It passes no pointer. Unlike Rust's, C's sleep does not resume.
        &|| assert_eq!(unsafe { libc::usleep(1000) }, 0),
        // SAFETY: It passes no descriptors.
        &|| assert_eq!(unsafe { libc::poll(std::ptr::null_mut(), 0, 1) }, 0),
        &|| assert_eq!((&socket).read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock),
        &|| assert!(changed.wait_timeout(mutex.lock().unwrap(), WAIT).unwrap().1.timed_out()),
        &|| assert!(mpsc::channel::<()>().1.recv_timeout(WAIT).is_err()),
    ];
    let random = Mutex::new(fastrand::Rng::with_seed(1));
    let work = || {
        for wait in waits {
            // A socket's timeout ends at a tick of the kernel's. With work of one length, every later
            // tick can fall in a wait too, and the thread is then never interrupted.
            let (began, share) = (Instant::now(), random.lock().unwrap().f64());
            while began.elapsed() < WAIT.mul_f64(2.0 * share) {}
            wait();
        }
    };
    beside(Target::this_thread, work, |target| {
        let (mut sampler, target, began) = (Sampler::default(), target.unwrap(), Instant::now());
        let (mut running, mut waiting) = (0, 0);
        while running < 200 || waiting < 200 {
            assert!(began.elapsed().as_secs() < 100, "{running} running, {waiting} waiting");
            match sampler.sample(&target).filter(|sample| sample.addresses.len() > 5) {
                Some(sample) if sample.system_call.is_some() => waiting += 1,
                Some(_) => running += 1,
                None => {}
            }
        }
    });
}

#[test]
#[ignore = "it keeps two cores busy, and is slow beside other tests"]
fn a_thread_that_allocates_panics_and_loads_libraries_survives_100_000_interrupts() {
    let work = || {
        let (allocator, layout) = (Tracking::new(System), Layout::new::<[u64; 4000]>());
        // SAFETY: The block is freed once, with its layout. The name is a C string, of a library that
        // any glibc has, and nothing of it is used.
        unsafe {
            allocator.dealloc(std::hint::black_box(allocator.alloc_zeroed(layout)), layout);
            let library = libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null() && libc::dlclose(library) == 0);
        }
        assert!(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err());
    };
    let introduce = || {
        (
            Thread::current().unwrap(),
            std::ptr::from_ref(std::hint::black_box(&[std::process::id()])).addr(),
        )
    };
    beside(introduce, work, |(thread, stack_end)| {
        let memory = Memory::open().unwrap();
        for _ in 0..100_000 {
            assert!(
                !thread.interrupt_now(&memory.0, stack_end as u64 + 4096).unwrap().words.is_empty()
            );
        }
    });
}

#[test]
fn a_signal_that_the_host_handles_is_left_to_it_even_if_it_was_ours() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn theirs(_: libc::c_int) {
        CALLS.fetch_add(1, Relaxed);
    }
    // Another test's look could be under way, and its signal would then come here.
    if std::env::var_os("HYDRALOG_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone
            .args(["--exact", std::thread::current().name().unwrap()])
            .env("HYDRALOG_TEST_ALONE", "");
        let output = alone.output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    beside(
        Target::this_thread,
        || {},
        |target| {
            let (mut sampler, target) = (Sampler::default(), target.unwrap());
            let mut look = || assert!((0..1000).any(|_| sampler.sample(&target).is_some()));
            look();
            let signals = [libc::SIGPROF, libc::SIGRTMAX() - 9, libc::SIGRTMAX() - 10];
            // SAFETY: The handler only adds to an atomic.
            let before =
                signals.map(|signal| unsafe { libc::signal(signal, theirs as *const () as _) });
            assert_eq!(before.map(|handler| handler == libc::SIG_DFL), [true, false, true]);
            look();
            assert_eq!(CALLS.load(Relaxed), 0);
            // SAFETY: Each has a handler.
            assert_eq!(signals.map(|signal| unsafe { libc::raise(signal) }), [0; 3]);
            assert_eq!(CALLS.load(Relaxed), 3);
        },
    );
}
