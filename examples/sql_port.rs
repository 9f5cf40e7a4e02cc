//! A differential program with a SQL port, and no tokio of its own. Marked lines are hydralog's.
//!
//! `cargo run --example sql_port -- -w 2`, then query it with psql; press Enter to stop.

use differential_dataflow::input::InputSession;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let hydralog = hydralog::Hydralog::start()?; // 1
    let server = hydralog.serve("127.0.0.1:6875")?; // 2
    eprintln!("psql postgres://{}/hydralog -c 'TABLE episodes'", server.sql_addr());

    timely::execute_from_args(std::env::args(), move |worker| {
        let recorder = hydralog.attach(worker); // 3
        let mut input = InputSession::<u64, u64, isize>::new();
        // 4: this was `worker.dataflow(|scope| ...)`.
        let counts =
            recorder.watch(worker, "counts", 0, |scope| input.to_collection(scope).count().inner);

        (worker.index() as u64..200_000)
            .step_by(worker.peers())
            .for_each(|n| input.insert(n % 1000));
        input.advance_to(1);
        input.flush();
        worker.step_or_park_while(None, || !counts.is_hydrated());
        let _ = std::io::stdin().read_line(&mut String::new());
    })?;
    Ok(())
}
