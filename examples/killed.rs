//! A join that copies a large value for every match, until memory runs out. `--fixed` runs it with the fix.
//!
//! It records to `killed.jsonl`, for `hydralog why` to read afterwards.

use std::alloc::System;
use std::time::Duration;

use differential_dataflow::input::Input;
use hydralog::{Hydralog, Tracking};

#[global_allocator]
static ALLOCATOR: Tracking<System> = Tracking::new(System);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_fixed = std::env::args().any(|arg| arg == "--fixed");
    #[cfg(unix)]
    limit_memory()?;
    let hydralog = Hydralog::to_file("killed.jsonl")?;
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let (mut posts, mut follows, _feeds) = worker.dataflow_named("feeds", |scope| {
            let (posts_input, posts) = scope.new_collection::<(u32, (u32, String)), isize>();
            let (follows_input, follows) = scope.new_collection::<(u32, u32), isize>();
            let feeds = follows.join_map(posts, move |_author, reader, (post, text)| {
                (*reader, (*post, (!is_fixed).then(|| text.clone())))
            });
            (posts_input, follows_input, feeds.arrange_by_key().trace)
        });
        for reader in 0..50 {
            follows.insert((0, reader));
        }
        // The posts come to 30 MB in all.
        for post in 0..300 {
            posts.insert((0, (post, "x".repeat(100_000))));
            posts.advance_to(u64::from(post) + 1);
            follows.advance_to(u64::from(post) + 1);
            posts.flush();
            follows.flush();
            worker.step();
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    Ok(())
}

/// Stands for a container's limit, and keeps the fault from harming the machine.
#[cfg(unix)]
fn limit_memory() -> std::io::Result<()> {
    rlimit::Resource::CORE.set(0, 0)?;
    rlimit::Resource::DATA.set(1_000_000_000, 1_000_000_000)
}
