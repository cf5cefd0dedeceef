//! Reports the results of the soak test as a table.

use std::time::Duration;

use anyhow::Result;

use crate::Figures;
use crate::drive::{KINDS, soak};

pub async fn run(wave: Duration) -> Result<Figures> {
    let soaked = soak(&std::env::current_exe()?, wave).await?;
    eprintln!("the workers make {:.1} segments a second", soaked.segments_a_second);
    let mut figures = Figures::new(&["requests", "median, ms", "99th percentile, ms", "server, MB", "open files"]);
    let mut answers = soaked.answers;
    answers.sort_by(|a, b| (a.kind, a.status).cmp(&(b.kind, b.status)).then(a.seconds.total_cmp(&b.seconds)));
    for group in answers.chunk_by(|a, b| (a.kind, a.status) == (b.kind, b.status)) {
        let percentile = |percent: usize| group[group.len() * percent / 100].seconds * 1e3;
        figures.row(
            format!("{}: {}", KINDS[group[0].kind], group[0].status),
            [group.len() as f64, percentile(50), percentile(99)],
        );
    }
    for ((bytes, files), wave) in soaked.footprints.into_iter().zip(1..) {
        figures.row(format!("after wave {wave}"), [f64::NAN, f64::NAN, f64::NAN, bytes as f64 / 1e6, files as f64]);
    }
    Ok(figures)
}
