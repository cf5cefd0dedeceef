//! A history as the LSTM reads it: a sequence of spans, which are single packets at the end and grow towards the past.

use braidcast_fec_codec::limits::HISTORY;

/// Oldest first. They stay narrow for two seconds, because Wi-Fi's losses recur after about one.
const SPANS: [usize; 44] = [
    1536, 1024, 512, 256, 192, 128, 96, 64, 40, 24, 12, 12, 12, 12, 12, 12, 12, 12, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8,
    6, 4, 4, 4, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1,
];

/// Of each span. The `so far` figures cover it and all before it. `lead` is the same in each.
pub const FEATURES: [&str; 9] = [
    "packets",
    "loss_rate",
    "lost",
    "bursts",
    "onset_so_far",
    "persistence_so_far",
    "burst_running",
    "calm_running",
    "lead",
];
pub const WIDTH: usize = SPANS.len() * FEATURES.len();

/// Feedback that is older than this says only what kind of link it is.
pub const LONGEST_LEAD: usize = 1024;

/// Text as senders write it: oldest first, and `1` for a lost packet. Only as much is kept as the model reads.
pub fn parse(history: &str) -> Result<Vec<bool>, String> {
    if let Some(at) = history.bytes().position(|byte| byte != b'0' && byte != b'1') {
        let wrong = history[at..].chars().next().unwrap_or_default();
        return Err(format!("holds {wrong:?} at position {at}, where only 0 or 1 may stand"));
    }
    Ok(history.as_bytes()[history.len().saturating_sub(HISTORY)..].iter().map(|byte| *byte == b'1').collect())
}

fn scaled(count: usize) -> f32 {
    (count as f32).ln_1p() / 3.0
}

/// `lead` packets lie between the history and what is to be forecast.
pub fn features(history: &[bool], lead: usize) -> impl Iterator<Item = f32> {
    let mut to_come = HISTORY;
    let mut previous = false;
    let mut running = 0;
    let mut all_packets = 0;
    let mut all_lost = 0;
    let mut all_bursts = 0;
    SPANS.into_iter().flat_map(move |width| {
        let span = &history[history.len().saturating_sub(to_come)..history.len().saturating_sub(to_come - width)];
        to_come -= width;
        let mut lost = 0;
        let mut bursts = 0;
        for &is_lost in span {
            lost += usize::from(is_lost);
            bursts += usize::from(is_lost && !previous);
            running = if is_lost == previous { running + 1 } else { 1 };
            previous = is_lost;
        }
        all_packets += span.len();
        all_lost += lost;
        all_bursts += bursts;
        [
            scaled(span.len()),
            (lost as f32 / span.len().max(1) as f32).sqrt(),
            scaled(lost),
            scaled(bursts),
            scaled(all_bursts) - scaled(all_packets - all_lost) + 1.0,
            scaled(all_lost - all_bursts) - scaled(all_bursts),
            if previous { scaled(running) } else { 0.0 },
            if previous { 0.0 } else { scaled(running) },
            scaled(lead.min(LONGEST_LEAD)),
        ]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spans_cover_what_a_sender_remembers_and_nothing_older() {
        assert_eq!(SPANS.iter().sum::<usize>(), HISTORY);
        let of = |text: String| features(&parse(&text).unwrap(), 6).collect::<Vec<_>>();
        let calm = "0".repeat(HISTORY - 1);
        assert_eq!(of(format!("1110{calm}")), of(format!("0{calm}")));
        assert_ne!(of(format!("1{calm}")), of(format!("0{calm}")));
        assert_eq!(of(String::new()).len(), WIDTH);
    }
}
