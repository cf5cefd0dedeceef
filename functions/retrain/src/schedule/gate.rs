//! Decides whether a challenger's lead is more than luck.

/// Luck gives a lead of this many standard errors about once in 700 runs.
const MIN_STANDARD_ERRORS: f64 = 3.0;
/// A lead must be this share of the rival's score. With enough cases even a tiny lead is significant, but it is not
/// worth a change of model.
const MIN_RELATIVE_LEAD: f64 = 0.005;
/// With fewer cases, the standard error is itself unreliable.
const MIN_CASES: usize = 20;

pub fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}

/// Runs a paired test: both lists must score the same cases in the same order. NaN never wins.
pub fn beats(challenger: &[f64], rival: &[f64]) -> bool {
    let leads: Vec<f64> = challenger.iter().zip(rival).map(|(own, other)| own - other).collect();
    let lead = mean(&leads);
    let count = leads.len() as f64;
    let variance = leads.iter().map(|each| (each - lead).powi(2)).sum::<f64>() / (count - 1.0);
    leads.len() >= MIN_CASES
        && challenger.len() == rival.len()
        && lead > MIN_STANDARD_ERRORS * (variance / count).sqrt()
        && lead > MIN_RELATIVE_LEAD * mean(rival).abs()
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
