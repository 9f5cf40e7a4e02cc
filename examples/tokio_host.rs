//! A host that runs tokio: it serves the same way, and can also ask in process.

use hydralog::Hydralog;
use hydralog::sql::Database;
use timely::dataflow::operators::ToStream;
use timely::dataflow::operators::vec::Map;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let hydralog = Hydralog::start()?;
    let _server = hydralog.serve("127.0.0.1:0")?;
    let database = Database::new(&hydralog)?;

    let compute = move || {
        timely::execute_directly(move |worker| {
            let squares = hydralog.attach(worker).watch(worker, "squares", 0u64, |scope| {
                (0..100_000u64).to_stream(scope).container::<Vec<_>>().map(|n| n * n)
            });
            worker.step_while(|| !squares.is_hydrated());
        });
    };
    tokio::task::spawn_blocking(compute).await?;

    println!(
        "{:?}",
        database.query("SELECT export_id, fate, hydration_time FROM episodes").await?.rows
    );
    Ok(())
}
