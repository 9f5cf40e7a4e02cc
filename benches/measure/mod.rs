//! What the benchmarks share.

use std::time::Instant;

pub fn row(measure: &str, target: &str, measured: String) {
    println!("| {measure} | {target} | {measured} |");
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The process's anonymous resident memory.
pub fn megabytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1000.0
}

/// Times each of `N` sides `count` times. Their order turns, so that none always has a warm cache.
pub fn side_by_side<const N: usize>(count: usize, run: impl Fn(usize) -> f64) -> Vec<[f64; N]> {
    let round = |first| {
        let mut times = [0.0; N];
        (first..first + N).for_each(|side| times[side % N] = run(side % N));
        times
    };
    (0..count).map(round).collect()
}

/// How much slower side `own` is than side `other`, as the median of the rounds.
pub fn slower<const N: usize>(rounds: &[[f64; N]], own: usize, other: usize) -> String {
    let mut all =
        Vec::from_iter(rounds.iter().map(|times| 100.0 * (times[own] / times[other] - 1.0)));
    all.sort_by(f64::total_cmp);
    // The median's 95% interval reaches about the square root of the count to either side.
    let (at, reach) = (all.len() / 2, all.len().isqrt());
    let [low, middle, high] = [at - reach, at, at + reach].map(|at| all[at]);
    format!("{middle:+.1}% (95% interval {low:+.1}% to {high:+.1}%)")
}
