//! Turns a loss history into the LSTM's input: a sequence of spans. The newest spans are single packets, and older ones
//! are wider.

use braidcast_fec_codec::limits::HISTORY;

/// The packets in each span, oldest first. The spans of the last two seconds are narrow, because Wi-Fi losses recur
/// after about one second.
const SPANS: [usize; 44] = [
    1536, 1024, 512, 256, 192, 128, 96, 64, 40, 24, 12, 12, 12, 12, 12, 12, 12, 12, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8,
    6, 4, 4, 4, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1,
];

/// The features of one span. Those ending in `so_far` also cover all earlier spans. `lead` is the same in every span.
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

/// The model treats a longer lead as this many packets. Feedback that old says only what kind of link it is.
pub const LONGEST_LEAD: usize = 1024;

/// Parses a history as senders write it: oldest first, with `1` for a lost packet. Keeps only the latest packets, as
/// many as the model reads.
pub fn parse(history: &str) -> Result<Vec<bool>, String> {
    if let Some(at) = history.bytes().position(|byte| byte != b'0' && byte != b'1') {
        let wrong = history[at..].chars().next().unwrap_or_default();
        return Err(format!("holds {wrong:?} at position {at}, where only 0 or 1 may stand"));
    }
    let latest = &history.as_bytes()[history.len().saturating_sub(HISTORY)..];
    Ok(latest.iter().map(|byte| *byte == b'1').collect())
}

fn log_scaled(count: usize) -> f32 {
    (count as f32).ln_1p() / 3.0
}

/// Returns the model's input. `lead` is the number of packets between the history's end and the first packet to
/// forecast.
pub fn features(history: &[bool], lead: usize) -> impl Iterator<Item = f32> {
    let mut packets_left = HISTORY;
    let mut previous_lost = false;
    let mut run_length = 0;
    let mut all_packets = 0;
    let mut all_lost = 0;
    let mut all_bursts = 0;
    SPANS.into_iter().flat_map(move |width| {
        let start = history.len().saturating_sub(packets_left);
        let end = history.len().saturating_sub(packets_left - width);
        let span = &history[start..end];
        packets_left -= width;
        let mut lost = 0;
        let mut bursts = 0;
        for &is_lost in span {
            lost += usize::from(is_lost);
            bursts += usize::from(is_lost && !previous_lost);
            run_length = if is_lost == previous_lost { run_length + 1 } else { 1 };
            previous_lost = is_lost;
        }
        all_packets += span.len();
        all_lost += lost;
        all_bursts += bursts;
        [
            log_scaled(span.len()),
            (lost as f32 / span.len().max(1) as f32).sqrt(),
            log_scaled(lost),
            log_scaled(bursts),
            log_scaled(all_bursts) - log_scaled(all_packets - all_lost) + 1.0,
            log_scaled(all_lost - all_bursts) - log_scaled(all_bursts),
            if previous_lost { log_scaled(run_length) } else { 0.0 },
            if previous_lost { 0.0 } else { log_scaled(run_length) },
            log_scaled(lead.min(LONGEST_LEAD)),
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
