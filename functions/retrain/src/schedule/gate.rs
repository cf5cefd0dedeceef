//! Whether a challenger's lead is more than luck.

/// Standard errors. Luck gives such a lead about once in 700 runs.
const CLEAR: f64 = 3.0;
/// Of the rival's score. With enough cases any lead is significant, but not worth a change.
const WORTHWHILE: f64 = 0.005;
/// With fewer, the standard error is itself mostly luck.
const LEAST_CASES: usize = 20;

pub fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}

/// Both are scored on the same cases, so it is their differences that are tested. NaN never wins.
pub fn beats(challenger: &[f64], rival: &[f64]) -> bool {
    let leads: Vec<f64> = challenger.iter().zip(rival).map(|(own, other)| own - other).collect();
    let lead = mean(&leads);
    let count = leads.len() as f64;
    let variance = leads.iter().map(|each| (each - lead).powi(2)).sum::<f64>() / (count - 1.0);
    leads.len() >= LEAST_CASES
        && challenger.len() == rival.len()
        && lead > CLEAR * (variance / count).sqrt()
        && lead > WORTHWHILE * mean(rival).abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_and_worthwhile_lead_wins() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut scores = |shift: f64| (0..200).map(|_| shift + random.f64()).collect::<Vec<_>>();
        assert!((0..1000).filter(|_| beats(&scores(0.0), &scores(0.0))).count() <= 5);
        assert!((0..100).all(|_| beats(&scores(0.25), &scores(0.0))));
        assert!(!beats(&[1.001; 200], &[1.0; 200]) && beats(&[1.01; 200], &[1.0; 200]));
        assert!(!beats(&[f64::NAN; 99], &[0.0; 99]) && !beats(&[1.0; 9], &[0.0; 9]) && !beats(&[], &[]));
    }
}
